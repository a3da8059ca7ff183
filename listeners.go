package troupe

import (
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/troupe/troupe/internal/broker"
	"github.com/troupe/troupe/partitions/catalog"
)

// Listener is a further Kafka port of each broker, for clients that cannot reach
// 127.0.0.1, such as those in containers. Each port here is the first broker's, and the
// others take the ports after it.
type Listener struct {
	// Name is of letters, digits, '_' and '-', in any letter case.
	Name string
	// Listen is the HOST:PORT to bind. With port 0, each broker takes any free one.
	Listen string
	// Advertise is the HOST:PORT that its clients are told, where port 0 stands for the
	// one that is bound. It defaults to Listen.
	Advertise string
}

// ListenerAddrs returns the addresses that the clients of one of Config.Listeners are
// told, by broker id from 1, or nil if there is none of that name.
func (c *Cluster) ListenerAddrs(name string) []string {
	return c.process.ListenerAddrs(strings.ToUpper(name))
}

func (config *Config) brokerOptions(id catalog.BrokerID, dataDir string) (broker.Options, error) {
	options := broker.Options{ID: id, DataDir: brokerDir(dataDir, id), ListenFlag: "--port"}
	if len(config.Racks) > 0 {
		options.Rack = config.Racks[id-1]
	}
	shifted := func(port int) string {
		if port != 0 {
			port += int(id) - 1
		}
		return strconv.Itoa(port)
	}
	options.Listen = net.JoinHostPort(loopback, shifted(config.Port))
	for _, listener := range config.Listeners {
		for list, address := range map[*string]string{&options.Listen: listener.Listen, &options.Advertise: listener.Advertise} {
			if list == &options.Advertise && address == "" {
				continue
			}
			host, portText, err := net.SplitHostPort(address)
			port, portErr := strconv.Atoi(portText)
			if err != nil || portErr != nil || strings.Contains(listener.Name+host, ",") {
				return options, fmt.Errorf("listener %q needs one HOST:PORT, not %q", listener.Name, address)
			}
			*list += "," + listener.Name + "://" + net.JoinHostPort(host, shifted(port))
		}
	}
	return options, nil
}
