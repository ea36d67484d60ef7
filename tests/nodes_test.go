package tests

import (
	"cmp"
	"fmt"
	"os"
	"strconv"
	"strings"

	"tutti/client/job"
)

// nodeSizes deals processes to nodes. Each round gives one to every node that is not yet full, so that
// those of a node are not adjacent, and even two are on different nodes. Further processes start again.
type nodeSizes []int

// nodes is nil for one node. A rank has its job's.
var nodes nodeSizes

const (
	nodesVariable = "JOB_NODES"
	// namespacesVariable, if set, starts the name of each node's network namespace, which its number ends.
	// Otherwise only NCCL_HOSTID tells the nodes apart. Package cluster sets it.
	namespacesVariable = "JOB_NAMESPACES"
)

func init() {
	if sizes := os.Getenv(nodesVariable); sizes != "" {
		check(nodes.Set(sizes))
	}
}

func (n nodeSizes) String() string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint([]int(n)), "[]"), " ", ",")
}

// Set implements flag.Value.
func (n *nodeSizes) Set(list string) error {
	*n = nil
	for field := range strings.SplitSeq(list, ",") {
		size, err := strconv.Atoi(field)
		if err != nil || size < 1 {
			return cmp.Or(err, fmt.Errorf("a node of %d processes", size))
		}
		*n = append(*n, size)
	}
	return nil
}

// turns lists the node of each process.
func (n nodeSizes) turns() (order []int) {
	for round, before := 0, -1; len(order) > before; round++ {
		before = len(order)
		for node, size := range n {
			if round < size {
				order = append(order, node)
			}
		}
	}
	return order
}

func (n nodeSizes) place(process int) job.Place {
	if n == nil {
		return job.Place{}
	}
	node := n.turns()[process%len(n.turns())]
	if prefix := os.Getenv(namespacesVariable); prefix != "" {
		return job.Place{Through: []string{"nsenter", fmt.Sprint("--net=", prefix, node)}}
	}
	return job.Place{Env: []string{fmt.Sprint("NCCL_HOSTID=node", node)}}
}

// namespaceInterface is the one that joins the namespaces, if there are any.
func namespaceInterface() string {
	if os.Getenv(namespacesVariable) == "" {
		return ""
	}
	return "eth0"
}
