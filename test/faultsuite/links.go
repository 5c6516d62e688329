package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"time"

	"github.com/weblock/weblock/internal/testkit/faultlink"
)

// links is a worker's network: one faulty link to each server.
type links struct {
	addrs []string
	links []*faultlink.Link
}

func newLinks(addrs []string) *links {
	ls := &links{addrs: addrs}
	for _, addr := range addrs {
		ls.links = append(ls.links, faultlink.New(faultlink.TCP(addr)))
	}
	return ls
}

func (ls *links) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	i := slices.Index(ls.addrs, addr)
	if i < 0 {
		return nil, fmt.Errorf("%s is not one of the suite's servers", addr)
	}
	return ls.links[i].Dial(ctx, network, addr)
}

func (ls *links) spoil(o order) {
	for i, link := range ls.links {
		if o.Links&(1<<i) == 0 {
			continue
		}
		switch rng := rand.New(rand.NewPCG(o.Seed, uint64(i))); o.Do {
		case cutLinks:
			link.Cut()
		case hangLinks:
			link.Hang()
		case delayLinks:
			link.SetDelay(between(rng, time.Millisecond, commandTimeout*2/3))
		case loseTraffic:
			lose(link, rng)
		case repeatTraffic:
			repeat(link, rng)
		}
	}
}

func (ls *links) fix() {
	for _, link := range ls.links {
		link.OnRequest(nil)
		link.OnMessage(nil)
		link.SetDelay(0)
		link.Heal()
		link.Resume()
	}
}

// lose drops requests, messages, and the replies to requests that were applied.
func lose(link *faultlink.Link, rng *rand.Rand) {
	fates := []faultlink.Fault{{Request: faultlink.Disconnect}, {Reply: faultlink.Disconnect}, {Reply: faultlink.Disconnect}, {Reply: faultlink.Drop}}
	link.OnRequest(func([]string) faultlink.Fault {
		if i := rng.IntN(8 * len(fates)); i < len(fates) {
			return fates[i]
		}
		return faultlink.Fault{}
	})
	link.OnMessage(func(m faultlink.Message) []faultlink.Message {
		return slices.Repeat([]faultlink.Message{m}, rng.IntN(2))
	})
}

// repeat makes requests and messages arrive late, twice and out of order.
func repeat(link *faultlink.Link, rng *rand.Rand) {
	isLocking := faultlink.Command("set", "evalsha", "eval")
	late := func() time.Duration { return between(rng, time.Millisecond, usualLease>>rng.IntN(8)) }
	link.OnRequest(func(args []string) faultlink.Fault {
		switch dice := rng.IntN(20); {
		case !isLocking(args) || dice > 4:
			return faultlink.Fault{}
		case dice == 0:
			return faultlink.Fault{Request: faultlink.Hold, Wait: late()}
		}
		return faultlink.Fault{Repeat: true, Wait: late()}
	})
	link.OnMessage(func(m faultlink.Message) []faultlink.Message {
		again := m
		again.Delay = late()
		return []faultlink.Message{m, again}[rng.IntN(2):]
	})
}
