package config

// Network is the settings of which network links use, and how.
type Network struct{}

var defaultNetwork = Network{}

var networkTable = []Setting{}
