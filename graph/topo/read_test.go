package topo_test

import (
	"bytes"
	"fmt"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"tutti/graph/topo"
	"tutti/graph/topo/topotest"
)

func source(t testing.TB, name string) string {
	text, err := os.ReadFile(topotest.Own(name))
	topotest.Check(t, err)
	return string(text)
}

func checkRoundTrip(t *testing.T, m *topo.Machine) {
	var text bytes.Buffer
	topotest.Check(t, m.Write(&text))
	again, err := topo.Read(&text)
	topotest.Check(t, err)
	if !reflect.DeepEqual(again, m) {
		t.Errorf("%q changes when it is written and read", m.Name)
	}
}

func TestWriteKeepsEverything(t *testing.T) {
	for _, file := range topotest.Files() {
		checkRoundTrip(t, topotest.Load(t, file))
	}
}

func TestTrimLeavesTheOriginalAlone(t *testing.T) {
	m := topotest.Load(t, topotest.Own("v100-cubemesh"))
	all := m.Devices()
	trimmed, err := m.Trim([]topo.Device{all[5], all[2], all[5]})
	topotest.Check(t, err)
	if got := trimmed.Devices(); len(got) != 2 || got[0].BusID != all[5].BusID || got[1].BusID != all[2].BusID {
		t.Errorf("the trimmed machine has %v", got)
	}
	if !reflect.DeepEqual(m, topotest.Load(t, topotest.Own("v100-cubemesh"))) {
		t.Error("Trim changed its receiver")
	}
}

func TestSpellingsGiveTheSameMachine(t *testing.T) {
	text, want := source(t, "h100-nvswitch"), topotest.Load(t, topotest.Own("h100-nvswitch"))
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().
		String(`<?xml version="1.0" encoding="UTF-16"?>` + text)
	topotest.Check(t, err)
	for name, variant := range map[string]string{
		"CRLF":          strings.ReplaceAll(text, "\n", "\r\n"),
		"BOM":           "\ufeff" + text,
		"UTF-16":        utf16,
		"comments":      strings.ReplaceAll(text, "</pci>", "<!-- caf\xe9 <pci> --></pci>"),
		"single quotes": strings.ReplaceAll(text, `"`, "'"),
		"upper case":    regexp.MustCompile(`"0[0x][^"]*"`).ReplaceAllStringFunc(text, strings.ToUpper),
		"long domain":   strings.ReplaceAll(text, `"0000:`, `"00000000:`),
		"unknown parts": strings.ReplaceAll(text, "<nic>", `<fan><pci/></fan><nic colour="red">`),
	} {
		if got, err := topo.Read(strings.NewReader(variant)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: another machine, or the error %v", name, err)
		}
	}
}

func TestEveryTruncationIsRefused(t *testing.T) {
	text := strings.TrimSpace(source(t, "a40-pcie"))
	for size := 0; size < len(text); size += 7 {
		want := fmt.Sprintf("line %d: ", 1+strings.Count(text[:size], "\n"))
		if _, err := topo.Read(strings.NewReader(text[:size])); !strings.HasPrefix(fmt.Sprint(err), want) {
			t.Fatalf("%d bytes: got %v, want an error on %s", size, err, want)
		}
	}
}

func TestOversizedFilesAreRefused(t *testing.T) {
	var devices, cpus strings.Builder
	for i := range 3000 {
		fmt.Fprintf(&devices, `<pci busid="%x:00:00.0"/>`, i)
		fmt.Fprintf(&cpus, `</cpu><cpu numaid="%d">`, i)
	}
	for want, body := range map[string]string{
		"larger than 2 MiB":           strings.Repeat(" ", 3<<20),
		"more than 32768 elements":    strings.Repeat("<a/>", 40000),
		"nested more than 32 deep":    strings.Repeat("<pci>", 1000),
		"longer than 255 bytes":       `<pci busid="` + strings.Repeat("0", 300) + `"/>`,
		"more than 2048 PCI devices":  devices.String(),
		"more than 128 CPUs":          cpus.String(),
		"more than 256 network ports": strings.Repeat("<nic><net/></nic>", 300),
	} {
		_, err := topo.Read(strings.NewReader("<system version='1'><cpu numaid='0'>\n" + body + "</cpu></system>"))
		if got := fmt.Sprint(err); !strings.HasPrefix(got, "line 2: ") || !strings.HasSuffix(got, want) {
			t.Errorf("got %v, want line 2: ... %s", err, want)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(source(f, "v100-cubemesh"))
	f.Add(`<system version="2"><cpu numaid="-1" affinity="f,0"><pci busid="0:1:0.0"><pcilink target="0:2:0.0"/>
		<pci busid="0:3:0.0"><gpu sm="90" mig="0"><c2c bw="9" count="2"/><nvlink target="0:4:0.0" count="1"/></gpu></pci></pci>
		<pci busid="0:2:0.0"><pci busid="0:4:0.0"><gpu gcn="910"><xgmi target="0:9:0.0" count="1" tclass="0x068001"/></gpu></pci>
		<pci busid="0:5:0.1" link_width="4"><nic><net name="a" speed="1" gdr="1"/></nic></pci></pci></cpu></system>`)
	f.Fuzz(func(t *testing.T, text string) {
		m, err := topo.Read(strings.NewReader(text))
		if err != nil {
			if !strings.HasPrefix(err.Error(), "line ") {
				t.Fatalf("%q names no line", err)
			}
			return
		}
		checkRoundTrip(t, m)
		if s, err := topo.New(m, m.Devices(), topo.Options{PXN: true}); err == nil {
			checkSystem(t, s, m.Devices())
		}
	})
}
