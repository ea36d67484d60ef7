package tests

// Collectives with an ncclCollConfig_t, and groups that are only simulated.

import (
	"fmt"
	"regexp"
	"testing"
	"time"

	"tutti/client/native"
	"tutti/client/nccl"
	"tutti/core/coll"
)

func cText(text string) uintptr {
	var bytes [64]byte
	copy(bytes[:], text)
	return native.Address(native.New(bytes))
}

func optionsOf(change func(*nccl.CollConfig)) *nccl.CollConfig {
	options := nccl.NewCollConfig()
	change(&options)
	return &options
}

func selecting(selection string, isForced int32) *nccl.CollConfig {
	return optionsOf(func(o *nccl.CollConfig) { o.Selection, o.ForceSelection = cText(selection), isForced })
}

func (c *comm) performWith(options *nccl.CollConfig, kind coll.Kind, count int) {
	spec := c.plain(kind, coll.Float32, count)
	if spec.AnyOrder = true; kind.Rooted() {
		spec.Root = c.size - 1
	}
	work := c.prepare(spec)
	check(c.IssueWith(work.move(c.stream), options))
	verify(work)
}

var tuningLog = []string{"NCCL_DEBUG=INFO", "NCCL_DEBUG_SUBSYS=TUNING"}

func TestConfigForms(t *testing.T) {
	setup{ranks: 3}.run(t, func(r *rank) {
		newer := optionsOf(func(o *nccl.CollConfig) { o.Size, o.Version, o.ProfilerTag, o.MaxCTAs = 80, 29900, 7, 1 })
		older := optionsOf(func(o *nccl.CollConfig) { o.Size, o.Version, o.LaunchEvent = 64, 23102, 0xbad })
		r.eachSize([]int{3, 1}, func(c *comm) {
			for kind := range coll.Collectives {
				for i, options := range []*nccl.CollConfig{nil, newer, older} {
					c.performWith(options, kind, 1000*i)
				}
			}
		})
	})
}

func TestConfigSelectsTheAlgorithm(t *testing.T) {
	selections := []struct{ text, want string }{
		{"ring", "Ring"}, {" Tree_Simple ,, SYMK_LL ", "Tree Simple"}, {"two+^twoshot_ll+^TWOSHOT_LL128", "TwoShot Simple"},
		{"oneshot_ll128+^one,ring", ""}, {"^ring+^tree+^oneshot+^nvls", "TwoShot"}, {"collnet_direct,RING_SIMPLE", "Ring Simple"},
		{"pat", ""}, {"symk_ld", ""}, {"ring,bogus", ""}, {"^", ""}, {"ring;tree", ""},
	}
	log := setup{oneNode: true, ranks: 3, env: tuningLog}.run(t, func(r *rank) {
		c := r.connect()
		for i, s := range selections {
			if s.want == "" {
				refused(c.IssueWith(c.floats(coll.AllReduce, 1).move(c.stream), selecting(s.text, 1)), nccl.InvalidArgument, "algSelection")
			}
			c.performWith(selecting(s.text, int32(min(len(s.want), 1))), coll.AllReduce, 100+i)
		}
		r.setenv("NCCL_ALGO=Tree")
		r.connect().performWith(selecting("ring", 1), coll.AllReduce, 200)
	})
	for i, s := range selections {
		wantMatches(t, log, fmt.Sprintf(`AllReduce of %d bytes with options: %s`, 4*(100+i), s.want))
		if s.want == "" {
			wantMatches(t, log, regexp.QuoteMeta(fmt.Sprintf("%q is passed over", s.text)))
		}
	}
	wantMatches(t, log, `NCCL_ALGO .* overrides config.algSelection`, `of 800 bytes with options: Tree `)
}

func TestBadConfigIsRefused(t *testing.T) {
	setup{ranks: 2, onHost: true}.run(t, func(r *rank) {
		c := r.connect()
		work := c.floats(coll.AllReduce, 10)
		for field, change := range map[string]func(*nccl.CollConfig){
			"magic":                 func(o *nccl.CollConfig) { o.Magic++ },
			"size":                  func(o *nccl.CollConfig) { o.Size = 56 },
			"forceAlgSelection":     func(o *nccl.CollConfig) { o.ForceSelection = 2 },
			"CTAPolicy":             func(o *nccl.CollConfig) { o.CTAPolicy = 4 },
			"launchCompletionEvent": func(o *nccl.CollConfig) { o.LaunchEvent = 0x1000 },
		} {
			refused(c.IssueWith(work.move(c.stream), optionsOf(change)), nccl.InvalidArgument, "ncclAllReduceConfig", field)
		}
		work.verifyUntouched()
		c.exercise()
	})
}

func TestSimulatedConfigLimitsBlocks(t *testing.T) {
	const count = 64 << 10
	log := setup{ranks: 4, layout: threads, env: tuningLog}.on(simulate(t, fleet("h100", 4))).run(t, func(r *rank) {
		c := r.connect()
		for i, change := range []func(*nccl.CollConfig){
			func(o *nccl.CollConfig) { o.MinCTAs, o.ClusterSize = 1000, 2 },
			func(o *nccl.CollConfig) { o.MaxCTAs = 3 },
			func(o *nccl.CollConfig) { o.MaxCTAs, o.Selection = 1, cText("ring") },
			func(o *nccl.CollConfig) { o.NVLSCTAs, o.Selection = 2, cText("nvls") },
		} {
			c.performWith(optionsOf(change), coll.AllReduce, count+i)
			perform(c.floats(coll.AllReduce, count+i))
		}
	})
	for i, want := range []string{`\w+ \w+ on ([4-9]|\d\d)`, `\w+ \w+ on [1-3]`, `Ring \w+ on 1`, `NVLS Simple on 2`} {
		wantMatches(t, log, fmt.Sprintf(`of %d bytes with options: %s lanes`, 4*(count+i), want))
	}
	wantMatches(t, log, `minCTAs 1000 is lowered`, `cgaClusterSize has no effect`)
}

// The event waits for what is ahead of the call, and not for the call's peers.
func TestSimulatedLaunchEvent(t *testing.T) {
	setup{ranks: 2, layout: threads}.on(simulate(t, fleet("h100", 2))).run(t, func(r *rank) {
		c, event := r.connect(), must(r.gpu.NewEvent())
		options, work := optionsOf(func(o *nccl.CollConfig) { o.LaunchEvent = uintptr(event) }), c.floats(coll.AllReduce, 100)
		refused(grouped(r.lib, func() {
			check(c.IssueWith(work.move(c.stream), options))
			_ = c.IssueWith(work.move(c.stream), options)
		}), nccl.InvalidUsage, "launchCompletionEvent")

		c.hold(c.stream)
		check(c.IssueWith(work.move(c.stream), options))
		check(event.Await(c.side))
		time.Sleep(20 * time.Millisecond)
		equal("whether the event came before the held stream", must(r.gpu.Idle(c.side)), false)
		if r.Index == 0 {
			c.release()
			c.sync(c.side)
		}
		if r.Barrier(); r.Index == 1 {
			c.release()
		}
		verify(work)
	})
}

func (c *comm) estimate(tasks ...*task) float32 {
	check(c.lib.GroupStart())
	issue(tasks...)
	return must(c.lib.GroupSimulateEnd())
}

func TestSimulateEndEstimatesAndLaunchesNothing(t *testing.T) {
	log := setup{ranks: 2, env: tuningLog}.run(t, func(r *rank) {
		c := r.connect()
		if r.Index == 0 {
			small, large := c.floats(coll.AllReduce, 16), c.floats(coll.AllReduce, 1<<20)
			brief, long, both := c.estimate(small), c.estimate(large), c.estimate(small, large, large)
			short, far := c.estimate(c.ring(16)), c.estimate(c.ring(4<<20))
			if !(0 < brief && brief < long && 1.5*long < both && both <= brief+2*long+0.01 && 0 < short && short < far) {
				failf("the estimates are %v, %v and %v for all-reduces, and %v and %v for transfers", brief, long, both, short, far)
			}
			fmt.Printf("estimated %.1f us\n", long)
			equal("the estimate for an empty group", c.estimate(), 0)
			small.verifyUntouched()

			_, err := r.lib.GroupSimulateEnd()
			refused(err, nccl.InvalidUsage, "group")
			for _, info := range []uintptr{0, native.Address(native.New(nccl.SimInfo{Size: 24}))} {
				check(r.lib.GroupStart())
				issue(small)
				refused(r.lib.Call("ncclGroupSimulateEnd", info), nccl.InvalidArgument, "simInfo")
			}
			c.calls = 0
		}
		c.exercise()
	})
	estimate := regexp.MustCompile(`estimated (\S+) us`).FindStringSubmatch(log)[1]
	wantMatches(t, log, `AllReduce of 4194304 bytes: .* predicted `+estimate+` us`)
}
