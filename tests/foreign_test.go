package tests

// Networks and tuners that the suite does not bring along. See docs/verbs.md and docs/plugins.md.

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"tutti/client/job"
	"tutti/core/coll"
)

var exampleTuner = flag.String("tuner", "", "the example tuner of NCCL's repository, as a `library`")

func TestNamedNetworkCarriesEveryLink(t *testing.T) {
	network := os.Getenv("NCCL_NET")
	if network == "" || nodes == nil {
		t.Skip("needs -nodes, and a network in NCCL_NET")
	}
	log := setup{env: []string{"NCCL_DEBUG=INFO", "NCCL_DEBUG_SUBSYS=NET"}}.draw(t, 300, []int{several()}, func(g *generator) {
		g.staples()
		g.play(false, g.transfers(3*g.size, g.maxBytes/6)...)
	})
	wantMatches(t, log, "has a link .* via NET/")
	for _, line := range regexp.MustCompile(`has a link .*`).FindAllString(log, -1) {
		wantMatches(t, line, "(?i)via NET/"+regexp.QuoteMeta(network)+"/")
	}
	for _, line := range regexp.MustCompile(`NET/IB : Connected .*`).FindAllString(log, -1) {
		wantMatches(t, line, "with "+cmp.Or(os.Getenv("NCCL_IB_QPS_PER_CONNECTION"), "1")+" queue pairs")
	}
}

func TestExampleTunerChangesTheChoice(t *testing.T) {
	if *exampleTuner == "" && !job.InRank() {
		t.Skip("-tuner names no library")
	}
	const rules = "allreduce,0,40,ring,simple,1,-1,-1\nallreduce,41,80,tree,simple,1,-1,-1\n"
	env := []string{"NCCL_DEBUG=INFO", "NCCL_DEBUG_SUBSYS=TUNING", "NCCL_TUNER_PLUGIN=" + *exampleTuner}
	log := setup{ranks: 4, env: env}.run(t, func(r *rank) {
		file := filepath.Join(os.TempDir(), fmt.Sprint("rules", r.Index))
		check(os.WriteFile(file, []byte(rules), 0o600))
		r.setenv("NCCL_TUNER_CONFIG_FILE=" + file)
		c := r.connect()
		for _, count := range []int{10, 20, 30} {
			perform(c.prepare(c.plain(coll.AllReduce, coll.Int32, count)))
		}
	})
	wantMatches(t, log, "AllReduce of 40 bytes: Ring Simple", "AllReduce of 80 bytes: Tree Simple", "AllReduce of 120 bytes: ")
	wantNoLines(t, log, "AllReduce of 120 bytes: (Ring|Tree)")
}
