package config

// Verbs is the settings of InfiniBand and RoCE.
type Verbs struct{}

var defaultVerbs = Verbs{}

var verbsTable = []Setting{}
