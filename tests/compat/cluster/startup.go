package cluster

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// TimeStart returns how long it takes from the launch of a new cluster until use returns,
// and ends the cluster. Whatever a system must prepare before its first start is not counted.
func TimeStart(ctx context.Context, system System, dir string, use func(*Cluster) error) (time.Duration, error) {
	c, err := layOut(system, Size, dir, nil)
	if err != nil {
		return 0, err
	}
	if err := c.Each(ctx, func(b *Broker, ctx context.Context) error {
		_, err := system.command(ctx, b)
		return err
	}); err != nil {
		return 0, err
	}
	defer c.Close()
	began := time.Now()
	if err = c.Each(ctx, (*Broker).Launch); err == nil {
		err = use(c)
	}
	if err != nil {
		return 0, fmt.Errorf("start %s: %w\n%s", system, err, c.Logs())
	}
	return time.Since(began), nil
}

// TimeDev returns how long `troupe dev` takes until each of its brokers answers Metadata
// and lists itself.
func (t Troupe) TimeDev(ctx context.Context, dir string) (time.Duration, error) {
	cmd := exec.CommandContext(ctx, t.binary, "dev", "--temp", "--port", "0", "--json")
	cmd.Env, cmd.Stderr = append(Environ(), "TMPDIR="+dir), os.Stderr
	began := time.Now()
	dev, line, err := StartUntilLine(cmd, &cmd.Stdout)
	if err != nil {
		return 0, err
	}
	defer dev.Kill()
	var ready struct{ Brokers []struct{ Address string } }
	if err := json.Unmarshal([]byte(line), &ready); err != nil || len(ready.Brokers) != Size {
		return 0, fmt.Errorf("troupe dev says %q", line)
	}
	for i, listed := range ready.Brokers {
		if err := (Kafka{}).serving(ctx, &Broker{ID: int32(i + 1), Addr: listed.Address, cluster: new(Cluster)}); err != nil {
			return 0, fmt.Errorf("troupe dev is ready, but of its broker %d: %w", i+1, err)
		}
	}
	return time.Since(began), nil
}

// StartUntilLine starts cmd, and returns the first line that it writes to one of its streams.
func StartUntilLine(cmd *exec.Cmd, stream *io.Writer) (*Process, string, error) {
	reading, writing, err := os.Pipe()
	if err != nil {
		return nil, "", err
	}
	*stream = writing
	p, err := StartProcess(cmd, syscall.SIGKILL)
	writing.Close()
	if err != nil {
		reading.Close()
		return nil, "", err
	}
	line, err := bufio.NewReader(reading).ReadString('\n')
	go func() {
		defer reading.Close()
		_, _ = io.Copy(io.Discard, reading) // It ends with the process.
	}()
	if err != nil {
		p.Kill()
		return nil, "", fmt.Errorf("%s ended before it said anything: %w", cmd, err)
	}
	return p, line, nil
}
