package bootstrap

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"

	"tutti/core/bootstrap/switchboard"
)

// AllGather returns every rank's value. It is also a barrier.
func AllGather[T any](ctx context.Context, m *Mesh, mine T) ([]T, error) {
	body, err := json.Marshal(mine)
	if err != nil {
		return nil, err
	}
	all := make([]T, m.Ranks())
	all[m.Rank()] = mine
	if err := m.gather(ctx, [][]byte{body}, func(rank int, value []byte) error { return json.Unmarshal(value, &all[rank]) }); err != nil {
		return nil, err
	}
	return all, nil
}

// gather is Bruck's all-gather: in each round a rank doubles the run of values that it holds, from its
// own upwards, and take gets each new one. held may start with more than the rank's own value. With
// one more card, a rank always knows where to find the rank that it waits for.
func (m *Mesh) gather(ctx context.Context, held [][]byte, take func(rank int, value []byte) error) error {
	rank, ranks, ahead := m.Rank(), m.Ranks(), len(held)-1
	var takers []int
	for distance := 1; distance < ranks; distance *= 2 {
		to, from := m.real((rank+ranks-distance)%ranks), m.real((rank+distance)%ranks)
		count := min(distance, ranks-len(held))
		if err := m.send(to, switchboard.Frame{Kind: kindMessage, Body: joinValues(held[ahead : ahead+count])}); err != nil {
			return err
		}
		takers = append(takers, to)
		f, err := m.receive(ctx, from, len(takers)-1)
		if err != nil {
			return err
		}
		_ = f.File.Close()
		values, err := splitValues(f.Body, count)
		for i := 0; i < len(values) && err == nil; i++ {
			err = take((rank+len(held)+i)%ranks, values[i])
		}
		if err != nil {
			return fmt.Errorf("gathering from %s: %w", m.describe(from), err)
		}
		held = append(held, values...)
	}
	// The process may exit as soon as this returns, and the others still need what it has queued.
	for _, to := range takers {
		if err := m.await(ctx, to, m.patience.start("init", 0), func(p *peer) bool { return p.isFlushed() || p.departure != nil }); err != nil {
			return err
		}
	}
	return nil
}

func joinValues(values [][]byte) (body []byte) {
	for _, value := range values {
		body = append(binary.AppendUvarint(body, uint64(len(value))), value...)
	}
	return body
}

func splitValues(body []byte, count int) ([][]byte, error) {
	values := make([][]byte, count)
	for i := range values {
		size, used := binary.Uvarint(body)
		if used <= 0 || size > uint64(len(body)-used) {
			return nil, switchboard.ErrMalformed
		}
		values[i], body = body[used:][:size:size], body[used:][size:]
	}
	if len(body) > 0 {
		return nil, switchboard.ErrMalformed
	}
	return values, nil
}
