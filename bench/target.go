package main

import (
	"cmp"
	"slices"
)

// verdict compares weblock with the library that did best on one figure.
type verdict struct {
	figure        string
	rival         string
	target, ratio float64 // how many times better
}

func (v verdict) met() bool { return v.ratio >= v.target }

// verdicts is empty unless weblock and a library both ran.
func (t table) verdicts() []verdict {
	i := slices.IndexFunc(t.rows, func(r row) bool { return r.name == ours })
	libraries := slices.DeleteFunc(slices.Clone(t.rows), func(r row) bool { return !r.library })
	if i < 0 || len(libraries) == 0 {
		return nil
	}
	own := t.rows[i]
	fastest := slices.MaxFunc(libraries, func(a, b row) int { return cmp.Compare(a.rate, b.rate) })
	verdicts := []verdict{{figure: "rate", rival: fastest.name, target: t.rateTarget, ratio: own.rate / fastest.rate}}
	if t.waitTarget > 0 {
		fairest := slices.MinFunc(libraries, func(a, b row) int { return cmp.Compare(a.worst, b.worst) })
		ratio := float64(fairest.worst) / float64(own.worst)
		verdicts = append(verdicts, verdict{figure: "shorter worst wait", rival: fairest.name, target: t.waitTarget, ratio: ratio})
	}
	return verdicts
}
