package bus

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"
)

// dialAs makes a connection that outlasts whatever it is refused.
func dialAs(t *testing.T, to *station, secret string) *nats.Conn {
	conn, err := connectTo(WithCredentials(t.Context(), presenting(secret)), to.address, func(error) {})
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	return conn
}

// serveCounts opens two desks that count their questions, of which only the first is for observers.
func serveCounts(t *testing.T, at *station) (look, change Matter[int, int64], asked *atomic.Int64) {
	look, change, asked = Matter[int, int64]{Name: "look", ReadOnly: true}, Matter[int, int64]{Name: "change"}, new(atomic.Int64)
	for _, matter := range []Matter[int, int64]{look, change} {
		stop, err := matter.Serve(at.server, at.id, func(context.Context, int) (int64, error) { return asked.Add(1), nil })
		require.NoError(t, err)
		t.Cleanup(stop)
	}
	return look, change, asked
}

func TestAnObserverTracesAndAsksEveryBrokerButGivesNoOrder(t *testing.T) {
	guard := newTrust(t).guard("broker", brokerSecret)
	one, two := startGuardedPair(t, guard, guard)
	look, change, asked := serveCounts(t, two)
	credentials := guard.Own
	credentials.Secret = presenting(observerSecret).Secret
	ctx := WithCredentials(t.Context(), credentials)

	observer, err := Observe(ctx, one.address, false)
	require.NoError(t, err)
	defer observer.Close()
	two.Send(1, &note{Text: "seen"})
	events, err := observer.Next()
	require.NoError(t, err)
	require.Equal(t, "seen", events[0].Detail)

	_, err = look.Ask(ctx, two.address, 2, 0)
	require.NoError(t, err)
	_, err = change.Ask(ctx, two.address, 2, 0)
	require.Equal(t, errOnlyObserver, err)
	_, err = change.Ask(WithCredentials(ctx, guard.Own), two.address, 2, 0)
	require.NoError(t, err)
	require.EqualValues(t, 2, asked.Load())
}

func TestATraceSaysWhyOneBrokerIsMissingFromIt(t *testing.T) {
	one, _ := startGuardedPair(t, secretGuard(brokerSecret), secretGuard(otherSecret))
	observer, err := Observe(WithCredentials(t.Context(), presenting(brokerSecret)), one.address, false)
	require.NoError(t, err)
	defer observer.Close()
	events, err := observer.Next()
	require.NoError(t, err)
	require.Equal(t, causeUnreachable+": "+errSecretWrong.Error(), events[0].Cause)
}

func TestAnObserverHearsNoLaneAndNobodyElsesQuestionsOrReplies(t *testing.T) {
	one, two := startGuardedPair(t, secretGuard(brokerSecret), secretGuard(brokerSecret))
	look, _, _ := serveCounts(t, one)
	observer, other := dialAs(t, one, observerSecret), dialAs(t, one, observerSecret)
	overheard := make(chan *nats.Msg, 1024)
	// Each of these tries to have the other's inbox as its own.
	listeners := []*nats.Conn{observer}
	for _, key := range []string{"*", ">", "", other.Opts.InboxPrefix, other.Opts.InboxPrefix[len(nats.InboxPrefix):]} {
		conn, err := nats.Connect(one.address, nats.UserInfo(key, observerSecret), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
		require.NoError(t, err)
		defer conn.Close()
		listeners = append(listeners, conn)
	}
	for _, conn := range listeners {
		for _, subject := range []string{
			">", "*.>", "*.*", "troupe.>", controlLane.subject(1, 2), whoSubject, meetSubject, look.subject(1),
			"trace.>", "trace.*.*", pullSubject(1), "_INBOX.>", "_INBOX.*.>", other.Opts.InboxPrefix + ".>",
		} {
			_, err := conn.ChanSubscribe(subject, overheard)
			require.NoError(t, err)
		}
		require.NoError(t, conn.Flush())
	}

	one.reach(two)
	for subject, asked := range map[string][]byte{whoSubject: encode(question{}), pullSubject(1): encode(cursor{}), look.subject(1): encode(0)} {
		_, err := other.Request(subject, asked, patience)
		require.NoError(t, err, subject)
	}
	for _, conn := range listeners {
		require.NoError(t, conn.Flush())
	}
	require.Empty(t, overheard)
}

func TestAnObserverPutsNothingOnABrokersSubjectNorHasAReplySentThere(t *testing.T) {
	one := newGuardedStation(t, 1, "ours", secretGuard(brokerSecret))
	one.start()
	look, change, asked := serveCounts(t, one)
	observer, witness := dialAs(t, one, observerSecret), dialAs(t, one, brokerSecret)
	closed := []string{controlLane.subject(1, 2), dataLane.subject(2, 1), departureSubject(1), change.subject(1)}
	arrived := make(chan *nats.Msg, 1024)
	for _, subject := range closed {
		_, err := witness.ChanSubscribe(subject, arrived)
		require.NoError(t, err)
	}
	require.NoError(t, witness.Flush())

	for open, payload := range map[string][]byte{whoSubject: encode(question{}), pullSubject(1): encode(cursor{}), look.subject(1): encode(0)} {
		for _, subject := range closed {
			require.NoError(t, observer.Publish(subject, payload))
			require.NoError(t, observer.PublishRequest(open, subject, payload))
			require.NoError(t, observer.PublishMsg(&nats.Msg{Subject: open, Data: payload, Header: nats.Header{"Nats-Trace-Dest": {subject}}}))
		}
		// This is answered after those before it.
		_, err := observer.Request(open, payload, patience)
		require.NoError(t, err)
	}
	require.NoError(t, witness.Flush())
	require.Empty(t, arrived)
	require.EqualValues(t, 1, asked.Load())
}

func TestAnObserverCannotIntroduceItselfAsAPeer(t *testing.T) {
	one := newGuardedStation(t, 1, "ours", secretGuard(brokerSecret))
	one.start()
	claim := encode(question{From: 2, To: 1, Address: one.address, Cluster: "ours"})
	observer := dialAs(t, one, observerSecret)
	require.NoError(t, observer.PublishRequest(meetSubject, observer.NewInbox(), claim))
	_, err := observer.Request(whoSubject, claim, patience)
	require.NoError(t, err)
	require.ErrorIs(t, observer.LastError(), nats.ErrPermissionViolation)
	require.Empty(t, one.Contacts())

	_, err = dialAs(t, one, brokerSecret).Request(meetSubject, claim, patience)
	require.NoError(t, err)
	require.Contains(t, one.Contacts(), NodeID(2))
}

func TestObserversPushOutOnlyEachOther(t *testing.T) {
	one := newGuardedStation(t, 1, "ours", secretGuard(brokerSecret))
	broker, oldest, second := dialAs(t, one, brokerSecret), dialAs(t, one, observerSecret), dialAs(t, one, observerSecret)
	for range maxObserverConnections - 1 {
		dialAs(t, one, observerSecret)
	}
	eventually(t, oldest.IsClosed)
	require.NoError(t, second.Flush())
	require.NoError(t, broker.Flush())
}
