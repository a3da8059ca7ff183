package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/troupe/troupe/tests/compat/cluster"
	"github.com/troupe/troupe/tests/compat/load"
)

// limitBenchmark sets Troupe beside three processes that only copy the same bytes.
func limitBenchmark(s shape) benchmark {
	return benchmark{
		name: fmt.Sprint("The limit for records of ", s), part: "limit", troupeOnly: true,
		rounds: 5, warmUpSteps: 1, stepBytes: 2 * floodStep, roundBytes: 2 * floodRound,
		warm: stateless(func(ctx context.Context, c *cluster.Cluster, bytes int64) ([]figure, error) {
			limit, err := timeCopiers(ctx, filepath.Dir(c.Brokers[0].DataDir), s.template(), bytes)
			if err != nil {
				return nil, err
			}
			found, err := flood{shape: s}.run(ctx, c, bytes)
			return []figure{
				{measure{fmt.Sprintf("Only copying, %v, MB/s", s), 0}, limit},
				{measure{fmt.Sprintf("Troupe's share of that, %v", s), 2}, found.megabytesPerSecond() / limit},
			}, err
		}, floodStep, floodRound),
	}
}

// timeCopiers returns the MB/s of values that copiers take from a flood's connections.
func timeCopiers(ctx context.Context, parent string, t template, bytes int64) (float64, error) {
	dir, err := os.MkdirTemp(parent, "copiers-")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(dir)
	addrs, err := cluster.FreeAddrs(cluster.Size)
	if err != nil {
		return 0, err
	}
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	const batches = load.Partitions / cluster.Size
	size := batches * t.size()
	for i := range addrs {
		cmd := exec.Command(self)
		job := fmt.Sprint(size, " ", addrs[i], " ", addrs[(i+1)%cluster.Size], " ", addrs[(i+2)%cluster.Size])
		cmd.Dir, cmd.Env = dir, append(os.Environ(), copierVariable+"="+job)
		copier, _, err := cluster.StartUntilLine(cmd, &cmd.Stdout)
		if err != nil {
			return 0, err
		}
		defer copier.Kill()
	}
	syscall.Sync()
	if err := touchMemory(cluster.Size * bytes); err != nil {
		return 0, err
	}

	var left atomic.Int64
	left.Store(bytes / size)
	request, began := make([]byte, size), time.Now()
	running, ctx := errgroup.WithContext(ctx)
	for n := range floodProducers * cluster.Size {
		running.Go(func() error {
			c, err := dialCopier(ctx, addrs[n%cluster.Size], leads)
			if err != nil {
				return err
			}
			defer c.Close()
			return c.during(ctx, func() error {
				return pipeline(maxInFlight, func() bool { return left.Add(-1) >= 0 },
					func() error { _, err := c.Write(request); return err }, c.awaitAck)
			})
		})
	}
	err = running.Wait()
	return float64(bytes/size*batches*t.values()) / megabyte / time.Since(began).Seconds(), err
}

// copierVariable makes this program a copier. It has the size of a request, the copier's address, and its peers'.
const copierVariable = "BENCH_COPIER"

// A connection's first byte tells a copier its role. One that leads passes each
// request to its peers, and acknowledges it with a byte once they have.
const leads, follows byte = 'L', 'F'

func dialCopier(ctx context.Context, addr string, role byte) (*connection, error) {
	c, err := dial(ctx, addr)
	if err == nil {
		_, err = c.Write([]byte{role})
	}
	return c, err
}

func (c *connection) awaitAck() error {
	_, err := c.input.ReadByte()
	return err
}

func runCopier(job string) error {
	var size int
	if _, err := fmt.Sscan(job, &size); err != nil {
		return err
	}
	addrs := strings.Fields(job)[1:]
	listener, err := net.Listen("tcp", addrs[0])
	if err != nil {
		return err
	}
	fmt.Println("listening")
	for {
		socket, err := listener.Accept()
		if err != nil {
			return err
		}
		go func() {
			defer socket.Close() // The client hears of any failure so.
			if err := copyRequests(socket, size, addrs[1:]); !errors.Is(err, io.EOF) {
				fmt.Fprintln(os.Stderr, "copier:", err)
			}
		}()
	}
}

func copyRequests(socket net.Conn, size int, peerAddrs []string) error {
	file, err := os.CreateTemp(".", "")
	if err != nil {
		return err
	}
	request, ack := make([]byte, size), []byte{0}
	if _, err := io.ReadFull(socket, request[:1]); err != nil {
		return err
	}
	if request[0] == follows {
		peerAddrs = nil
	}
	copies, peers := []io.Writer{file}, []*connection(nil)
	for _, addr := range peerAddrs {
		peer, err := dialCopier(context.Background(), addr, follows)
		if err != nil {
			return err
		}
		defer peer.Close()
		copies, peers = append(copies, peer), append(peers, peer)
	}
	if len(peers) > 0 {
		go func() {
			for peers[0].awaitAck() == nil && peers[1].awaitAck() == nil {
				_, _ = socket.Write(ack) // If it fails, so does the next read.
			}
		}()
	}
	for out := io.MultiWriter(copies...); err == nil; {
		if _, err = io.ReadFull(socket, request); err == nil {
			_, err = out.Write(request)
		}
		if err == nil && len(peers) == 0 {
			_, err = socket.Write(ack)
		}
	}
	return err
}
