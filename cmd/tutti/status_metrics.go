package main

import (
	"cmp"
	"io"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"

	"tutti/core/standing"
)

var metrics = []struct {
	name, help string
	kind       prometheus.ValueType
	of         func(standing.Rank) float64
}{
	{"tutti_calls_total", "Calls that the rank has been given, without replays of graphs.", prometheus.CounterValue,
		func(r standing.Rank) float64 { return float64(r.Calls) }},
	{"tutti_bytes_total", "The sum of those calls' largest buffers.", prometheus.CounterValue,
		func(r standing.Rank) float64 { return float64(r.Bytes) }},
	{"tutti_wait_seconds", "How long the rank has been stuck in its current call.", prometheus.GaugeValue,
		func(r standing.Rank) float64 { return cmp.Or(r.Wait, new(standing.Wait)).Seconds }},
	{"tutti_failed", "1 if the rank has failed or does not answer.", prometheus.GaugeValue,
		func(r standing.Rank) float64 {
			if r.Failure != nil || r.IsSilent {
				return 1
			}
			return 0
		}},
}

func writeMetrics(out io.Writer, ranks []standing.Rank) error {
	registry := prometheus.NewRegistry()
	registry.MustRegister(prometheus.CollectorFunc(func(collected chan<- prometheus.Metric) {
		for _, m := range metrics {
			description := prometheus.NewDesc(m.name, m.help, []string{"communicator", "name", "host", "rank"}, nil)
			for _, r := range ranks {
				collected <- prometheus.MustNewConstMetric(description, m.kind, m.of(r),
					r.Communicator, strings.ToValidUTF8(r.Name, "?"), strings.ToValidUTF8(r.Host, "?"), strconv.Itoa(r.Rank))
			}
		}
	}))
	families, err := registry.Gather()
	for _, family := range families {
		_, writeErr := expfmt.MetricFamilyToText(out, family)
		err = cmp.Or(err, writeErr)
	}
	return err
}
