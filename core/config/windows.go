package config

// Windows is the settings of registered buffers and windows.
type Windows struct{}

var defaultWindows = Windows{}

var windowsTable = []Setting{}
