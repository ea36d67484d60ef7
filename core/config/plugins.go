package config

// Plugins is the settings of net, CollNet and tuner plugins.
type Plugins struct{}

var defaultPlugins = Plugins{}

var pluginsTable = []Setting{}
