package broker

import (
	"github.com/troupe/troupe/bus"
)

// manner is how a broker stops.
type manner int

const (
	// handover gives the broker's work to others first.
	handover manner = iota
	// orderly syncs every log, and tells nobody.
	orderly
	// killed writes nothing more.
	killed
)

// Close hands the broker's leaderships to others, waiting a few seconds at
// most, and then stops it cleanly.
func (b *Broker) Close() error { return b.stop(handover) }

// CloseWithCluster is Close for a broker whose peers are stopping too, so that
// there is nobody to hand anything to. Call Disconnect on them all first.
func (b *Broker) CloseWithCluster() error { return b.stop(orderly) }

// Disconnect loses all that the broker sends from now on. Brokers that stop
// together would otherwise fence one another, and hold elections on the way out.
func (b *Broker) Disconnect() { b.node.Drop(func(bus.NodeID, bus.Message) bool { return true }) }

func (b *Broker) stop(how manner) error {
	b.stopOnce.Do(func() {
		if b.replicasStopped.Load() {
			how = killed // They synced nothing, so no stop can be clean.
		}
		b.unpause(how)
		b.cancel(nil)
		b.running.Wait()
		if b.serving.Swap(false) && how == handover && b.shared.Settings.ControlledShutdown {
			left := make(chan struct{})
			b.core.Controller.Leave(func() { close(left) })
			<-left
		}
		b.stopErr = b.release(how)
	})
	return b.stopErr
}

// unpause lets the actors run, so that they can stop. Those of a broker that is killed do
// nothing else, not even what came while it was paused.
func (b *Broker) unpause(how manner) {
	if b.pausable == nil {
		return
	}
	if how == killed {
		b.pausable.Halt()
		b.node.Close()
	}
	b.node.Gate().Open()
}

// release stops whichever parts were started, from the outside in.
func (b *Broker) release(how manner) error {
	if b.closeDesk != nil {
		b.closeDesk()
	}
	b.stopMeasuring()
	if b.node != nil {
		b.node.Close()
	}
	if b.ownsShared {
		b.shared.Bus.Close()
	}
	if b.gateway != nil {
		b.gateway.Close()
	} else {
		closeAll(b.listeners)
	}
	switch {
	case b.core == nil:
		return nil
	case how == killed:
		return b.core.Kill()
	}
	return b.core.Close()
}
