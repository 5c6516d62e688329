package main

import (
	"slices"

	"github.com/weblock/weblock/internal/testkit/redistest"
)

// A shape is how servers are arranged, and so which client reaches them.
type shape string

const (
	single   shape = "single"
	sentinel shape = "sentinel"
	cluster  shape = "cluster"
	quorum   shape = "quorum"
)

const (
	sentinelReplicas = 2
	clusterReplicas  = 1
	quorumSize       = 5
)

// A topology is one column of the table in docs/guarantees.md.
type topology struct {
	name  string
	shape shape
	args  []string // for each server
	acks  int
	turns bool // the lockers give foreign turns, and each worker also has a poller
	// losses names the faults that can make it forget a lock. Only these excuse an overlap.
	losses []string
}

var topologies = []topology{
	{name: "cluster", shape: cluster, losses: []string{serverRestart, primaryCrash, primaryHang}},
	{name: "cluster-acks", shape: cluster, acks: clusterReplicas, losses: []string{serverRestart}},
	{name: "sentinel", shape: sentinel, losses: []string{serverRestart, primaryCrash, primaryHang, orderedFailover}},
	{name: "sentinel-acks", shape: sentinel, acks: sentinelReplicas, losses: []string{serverRestart}},
	{name: "quorum", shape: quorum, losses: []string{serverRestart}},
	{name: "single", shape: single, losses: []string{serverRestart}},
	{name: "single-turns", shape: single, turns: true, losses: []string{serverRestart}},
	{name: "single-aof", shape: single, args: []string{"--appendonly", "yes", "--appendfsync", "always"}},
}

func topologyNames() (names []string) {
	for _, t := range topologies {
		names = append(names, t.name)
	}
	return names
}

func (t topology) loses(fault string) bool { return slices.Contains(t.losses, fault) }

// servers is a running topology. At most one of sentinel and cluster is set.
type servers struct {
	nodes    []*redistest.Server // those that hold data
	sentinel *redistest.Sentinel
	cluster  *redistest.Cluster
}

func (t topology) launch() (s *servers, err error) {
	s = &servers{}
	switch t.shape {
	case sentinel:
		if s.sentinel, err = redistest.LaunchSentinel(sentinelReplicas, t.args...); err == nil {
			s.nodes = s.sentinel.Nodes
		}
	case cluster:
		if s.cluster, err = redistest.LaunchCluster(clusterReplicas, t.args...); err == nil {
			s.nodes = s.cluster.Nodes
		}
	case quorum:
		err = s.launchApart(quorumSize, t.args)
	default:
		err = s.launchApart(1, t.args)
	}
	return s, err
}

func (s *servers) launchApart(n int, args []string) error {
	for range n {
		node, err := redistest.Launch(args...)
		if err != nil {
			s.close()
			return err
		}
		s.nodes = append(s.nodes, node)
	}
	return nil
}

func (s *servers) addrs() (nodes, sentinels []string) {
	for _, node := range s.nodes {
		nodes = append(nodes, node.Addr)
	}
	if s.sentinel != nil {
		sentinels = s.sentinel.Addrs()
	}
	return nodes, sentinels
}

// primary waits until a lane has a running primary. In a quorum it is merely the first server.
func (s *servers) primary(l lane) (*redistest.Server, error) {
	switch {
	case s.sentinel != nil:
		return s.sentinel.Primary()
	case s.cluster != nil:
		return s.cluster.Primary(l.tag())
	}
	return s.nodes[0], nil
}

func (s *servers) primaries() (owners [lanes]*redistest.Server, err error) {
	for l := range lanes {
		if owners[l], err = s.primary(l); err != nil {
			break
		}
	}
	return owners, err
}

func (s *servers) replicas(primary *redistest.Server) []*redistest.Server {
	if s.cluster != nil {
		return s.cluster.Replicas(primary)
	}
	return slices.DeleteFunc(slices.Clone(s.nodes), func(node *redistest.Server) bool { return node == primary })
}

func (s *servers) failover(l lane) (err error) {
	if s.cluster != nil {
		_, err = s.cluster.Failover(l.tag())
	} else {
		_, err = s.sentinel.Failover()
	}
	return err
}

func (s *servers) waitHealthy() error {
	switch {
	case s.sentinel != nil:
		return s.sentinel.WaitHealthy()
	case s.cluster != nil:
		return s.cluster.WaitHealthy()
	}
	return nil
}

func (s *servers) close() {
	switch {
	case s.sentinel != nil:
		s.sentinel.Close()
	case s.cluster != nil:
		s.cluster.Close()
	default:
		for _, node := range s.nodes {
			node.Close()
		}
	}
}
