package server

import (
	"context"
	"fmt"
	"net"
	"net/url"

	"github.com/splitfold/splitfold/internal/peers"
	"github.com/splitfold/splitfold/internal/query"
	"github.com/splitfold/splitfold/internal/reach"
	"github.com/splitfold/splitfold/internal/readout"
	"github.com/splitfold/splitfold/internal/segment"
)

// advertised returns the URL at which other processes reach this one. One that listens
// on all addresses gives the address that it reaches Kafka from.
func (c *Config) advertised(ctx context.Context, scheme string, listening net.TCPAddr) (string, error) {
	if c.Advertise != "" {
		u, err := url.Parse(c.Advertise)
		if err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https") || u.String() != u.Scheme+"://"+u.Host {
			return "", fmt.Errorf("--advertise: must be like http://10.0.0.7:%d, with no login or path", listening.Port)
		}
		return c.Advertise, nil
	}
	if listening.IP.IsUnspecified() && len(c.Brokers) > 0 && c.has(RoleFold) {
		route, err := new(net.Dialer).DialContext(ctx, "udp", c.Brokers[0]) // It sends nothing.
		if err != nil {
			return "", fmt.Errorf("finding this machine's address (or set --advertise): %w", err)
		}
		defer route.Close()
		listening.IP = route.LocalAddr().(*net.UDPAddr).IP
	}
	return scheme + "://" + listening.String(), nil
}

func (s *server) newNode(ctx context.Context) (*peers.Node, error) {
	secret, err := sharedSecret(ctx, s.bucket, "peers.secret")
	return peers.NewNode(s.contact, secret, s.config.PeerTLS, query.ErrLimit, query.ErrCapacity, reach.ErrInvalid, readout.ErrInvalid,
		segment.ErrDropped, segment.ErrCacheFull), err
}

// ownersOf finds the members of a group that has a partition for each shard.
func (s *server) ownersOf(group, noun string, holds func(int) bool) *peers.Owners {
	o := &peers.Owners{Node: s.node, Noun: noun, Count: s.cluster.Shards, Holds: holds}
	if s.broker == nil {
		o.Look = func(ctx context.Context) (map[int]string, error) { return s.cluster.Contacts(ctx, group) }
	}
	return o
}
