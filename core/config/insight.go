package config

// Insight is the settings of profilers and tracing.
type Insight struct{}

var defaultInsight = Insight{}

var insightTable = []Setting{}
