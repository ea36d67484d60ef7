package config

// Sockets is the settings of how ranks find and trust each other.
type Sockets struct{}

var defaultSockets = Sockets{}

var socketsTable = []Setting{}
