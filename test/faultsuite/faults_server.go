package main

import (
	"errors"
	"time"

	"github.com/weblock/weblock/internal/testkit/redistest"
)

// beginVigil has every worker ask for one new key, and the winner keep it until
// the fault is over. The usual holds are too brief to span a failover.
func (s *strike) beginVigil() error {
	s.fleet.tellAll(order{Do: keepVigil, Key: key{Lane: s.lane, Vigil: s.number}})
	return sleep(s.ctx, 150*time.Millisecond)
}

// targets returns the primary to strike, or a minority of a quorum.
func (s *strike) targets() []*redistest.Server {
	if s.topology.shape != quorum {
		return []*redistest.Server{s.owners[s.lane]}
	}
	var minority []*redistest.Server
	for _, i := range s.rng.Perm(quorumSize)[:1+s.rng.IntN(quorumSize/2)] {
		minority = append(minority, s.servers.nodes[i])
	}
	return minority
}

func each(nodes []*redistest.Server, do func(*redistest.Server) error) (err error) {
	for _, node := range nodes {
		err = errors.Join(err, do(node))
	}
	return err
}

// progressMeanwhile checks that work goes on before the struck server is back,
// where the topology promises that.
func (s *strike) progressMeanwhile() error {
	if s.topology.shape == single || s.topology.acks > 0 {
		return nil
	}
	_, err := s.awaitProgress(s.kind.name + " began")
	return err
}

func (s *strike) flushScripts() error {
	for range 10 {
		err := each(s.servers.nodes, func(node *redistest.Server) error { return node.Do("script", "flush").Err() })
		if err = errors.Join(err, s.linger(40*time.Millisecond)); err != nil {
			return err
		}
	}
	return nil
}

// pauseServers freezes servers, but none for so long that it is replaced.
func (s *strike) pauseServers() error {
	targets := s.targets()
	err := errors.Join(s.beginVigil(), each(targets, (*redistest.Server).Pause))
	switch s.topology.shape {
	case quorum:
		err = errors.Join(err, s.linger(usualLease), s.progressMeanwhile())
	case single:
		err = errors.Join(err, s.linger(2*usualLease))
	default:
		err = errors.Join(err, s.linger(600*time.Millisecond))
	}
	return errors.Join(err, each(targets, (*redistest.Server).Resume))
}

// restartServers brings a killed server straight back, before any failover.
func (s *strike) restartServers() error {
	return errors.Join(s.beginVigil(), each(s.targets(), (*redistest.Server).Restart))
}

// outlastLeases keeps a killed server away until every lease it knew has ended.
func (s *strike) outlastLeases() error {
	targets := s.targets()
	if err := s.beginVigil(); err != nil {
		return err
	}
	for _, node := range targets {
		node.Kill()
	}
	back := time.Now().Add(longestLease)
	return errors.Join(s.progressMeanwhile(), sleep(s.ctx, time.Until(back)), each(targets, (*redistest.Server).Restart))
}

func (s *strike) restartReplica() error {
	replicas := s.servers.replicas(s.owners[s.lane])
	if len(replicas) == 0 {
		return errors.New("the primary has no replica")
	}
	return errors.Join(s.beginVigil(), replicas[s.rng.IntN(len(replicas))].Restart())
}

// crashPrimary kills a primary whose replicas lack its last writes. On loopback
// they would otherwise hardly ever lag.
func (s *strike) crashPrimary() error {
	return s.depose(func(old *redistest.Server) error {
		old.Kill()
		return nil
	}, (*redistest.Server).Restart)
}

// hangPrimary freezes a primary until it has been replaced. It wakes with
// requests still to answer, believing that it is in charge.
func (s *strike) hangPrimary() error {
	return s.depose((*redistest.Server).Pause, (*redistest.Server).Resume)
}

func (s *strike) depose(fell, revive func(*redistest.Server) error) error {
	old := s.owners[s.lane]
	replicas := s.servers.replicas(old)
	// The vigil begins either while the replicas still receive it, or just after.
	early := s.rng.IntN(3) == 0
	var err error
	if early {
		err = s.beginVigil()
	}
	err = errors.Join(err, each(replicas, (*redistest.Server).Pause), old.Do("client", "kill", "type", "slave").Err())
	if !early {
		err = errors.Join(err, s.beginVigil())
	}
	if err = errors.Join(err, fell(old), each(replicas, (*redistest.Server).Resume)); err != nil {
		return err
	}
	if _, err := s.servers.primary(s.lane); err != nil {
		return err
	}
	return errors.Join(s.progressMeanwhile(), revive(old))
}

func (s *strike) orderFailover() error {
	return errors.Join(s.beginVigil(), s.servers.failover(s.lane))
}

// migrateSlot moves keys one at a time, so that a lock and its helpers are apart for a while.
func (s *strike) migrateSlot() error {
	if err := s.beginVigil(); err != nil {
		return err
	}
	m, err := s.servers.cluster.BeginMigration(s.lane.tag())
	if err != nil {
		return err
	}
	for range 4 {
		if err := s.linger(200 * time.Millisecond); err != nil {
			return err
		}
		names, err := m.From.Do("cluster", "getkeysinslot", m.Slot, 100).StringSlice()
		if pick := s.rng.IntN(100); err == nil && len(names) > 0 {
			err = m.MoveKeys(names[pick%len(names)])
		}
		if err != nil {
			return err
		}
	}
	return m.Finish()
}
