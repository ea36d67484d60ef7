package doctor

import (
	"cmp"
	"context"
	"debug/elf"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"time"
)

// clients gives the oldest and the newest release of each that has been tested, if any.
var clients = []struct {
	name           string
	oldest, newest []int
}{
	{"torch", []int{2, 11}, []int{2, 11}}, {"jax", []int{0, 11}, []int{0, 11}}, {"vllm", nil, nil},
}

const compareRuns = "It may well work: compare a short run's results with NCCL's."

// listPackages imports none of them.
const listPackages = `
import importlib.metadata, json
found = {}
for d in importlib.metadata.distributions():
    found.setdefault((d.metadata["Name"] or "").lower(), {"version": d.version, "root": str(d.locate_file(""))})
print(json.dumps(found))`

func (v *visit) checkClients() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	var installed map[string]struct{ Version, Root string }
	output, err := exec.CommandContext(ctx, v.python, "-c", listPackages).Output()
	if err = cmp.Or(err, json.Unmarshal(output, &installed)); err != nil {
		v.find("clients", skipped, "", "%q has listed no packages: %v", v.python, err)
		return
	}
	for _, client := range clients {
		p, isInstalled := installed[client.name]
		release := make([]int, 2)
		_, _ = fmt.Sscanf(p.Version, "%d.%d", &release[0], &release[1])
		if own, _ := filepath.Glob(filepath.Join(p.Root, "nvidia/nccl/lib/libnccl.so.2")); isInstalled && own != nil {
			v.rival = cmp.Or(v.rival, own[0])
		}
		binaries, _ := filepath.Glob(filepath.Join(p.Root, client.name, "lib/libtorch_[ch][ui]*.so"))
		switch missing := v.missingNames(binaries); {
		case !isInstalled:
			v.find(client.name, skipped, "", "not installed")
		case missing != nil:
			v.find(client.name, failed, "Use an older release of it, or a newer Tutti.", "%q needs %q, which Tutti lacks", p.Version, missing)
		case client.oldest == nil:
			v.find(client.name, warned, compareRuns, "%q is untested, but for its NCCL wrapper", p.Version)
		case slices.Compare(release, client.oldest) < 0 || slices.Compare(release, client.newest) > 0:
			v.find(client.name, warned, compareRuns, "%q is outside the tested %d.%d to %d.%d",
				p.Version, client.oldest[0], client.oldest[1], client.newest[0], client.newest[1])
		default:
			v.find(client.name, passed, "", "%q is supported", p.Version)
		}
	}
}

// missingNames lists NCCL's that some binaries import, and the library does not export.
func (v *visit) missingNames(binaries []string) (missing []string) {
	exported := symbolsOf(v.library, true)
	for _, binary := range binaries {
		for _, name := range symbolsOf(binary, false) {
			if regexp.MustCompile(`^p?[nr]ccl[A-Z]`).MatchString(name) && !slices.Contains(exported, name) {
				missing = append(missing, name)
			}
		}
	}
	return missing
}

func symbolsOf(path string, areDefined bool) (names []string) {
	file, err := elf.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	symbols, _ := file.DynamicSymbols()
	for _, s := range symbols {
		if (s.Section != elf.SHN_UNDEF) == areDefined {
			names = append(names, s.Name)
		}
	}
	return names
}
