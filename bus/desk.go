package bus

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/fxamacker/cbor/v2"
	"github.com/nats-io/nats.go"
)

const (
	// answerPiece keeps each message of an answer well within the server's limit.
	answerPiece = 512 << 10
	// maxOpenQuestions bounds the work that callers can ask of one desk at a time.
	maxOpenQuestions = 16
)

// ErrNoDesk means that the server was reached, and that nobody there takes the question.
var ErrNoDesk = errors.New("it is not running there")

// Matter is a kind of question that people, and not brokers, put to one broker, such as
// what it knows. It passes no lane, so a cut link or a lost quorum does not stop it.
type Matter[Question, Answer any] struct {
	Name string
	// ReadOnly opens it to observers.
	ReadOnly bool
}

func (m Matter[Q, A]) subject(node NodeID) string {
	if m.ReadOnly {
		return fmt.Sprintf("troupe.ask.%d.%s", node, m.Name)
	}
	return fmt.Sprintf("troupe.order.%d.%s", node, m.Name)
}

type answered[A any] struct {
	Answer  A      `cbor:"1,keyasint"`
	Refusal string `cbor:"2,keyasint,omitempty"`
}

// deskFormat keeps times whole, and lets pass names that are not UTF-8.
var deskEncoding, deskDecoding = func() (cbor.EncMode, cbor.DecMode) {
	encoding, encodingErr := cbor.EncOptions{Time: cbor.TimeRFC3339Nano}.EncMode()
	decoding, decodingErr := cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid, MaxArrayElements: 1 << 24, MaxMapPairs: 1 << 24}.DecMode()
	if err := errors.Join(encodingErr, decodingErr); err != nil {
		panic(err)
	}
	return encoding, decoding
}()

// Serve answers for a node, which need not be running, until stop is called. Each
// question has a goroutine, and a context that ends with stop.
func (m Matter[Q, A]) Serve(s *Server, node NodeID, answer func(context.Context, Q) (A, error)) (stop func(), err error) {
	ctx, cancel := context.WithCancel(context.Background())
	questions := make(chan *nats.Msg, 4*maxOpenQuestions)
	subscription, err := s.desk.ChanSubscribe(m.subject(node), questions)
	if err != nil {
		cancel()
		return nil, err
	}
	var running sync.WaitGroup
	running.Go(func() {
		open := make(chan struct{}, maxOpenQuestions)
		for {
			select {
			case <-ctx.Done():
				return
			case request := <-questions:
				open <- struct{}{}
				running.Go(func() {
					defer func() { <-open }()
					m.reply(ctx, request, answer)
				})
			}
		}
	})
	stop = func() {
		_ = subscription.Unsubscribe() // It fails only once the server has closed.
		cancel()
		running.Wait()
	}
	if err := s.desk.Flush(); err != nil {
		stop()
		return nil, err
	}
	return stop, nil
}

// reply sends the answer in pieces, and an empty one to end them.
func (Matter[Q, A]) reply(ctx context.Context, request *nats.Msg, answer func(context.Context, Q) (A, error)) {
	if !answerable(request) {
		return
	}
	var (
		question Q
		result   answered[A]
	)
	err := deskDecoding.Unmarshal(request.Data, &question)
	if err == nil {
		result.Answer, err = answer(ctx, question)
	}
	if err != nil {
		result = answered[A]{Refusal: err.Error()}
	}
	encoded, err := deskEncoding.Marshal(result)
	if err != nil {
		panic(fmt.Sprintf("cannot encode a %T: %v", result.Answer, err))
	}
	for piece := range slices.Chunk(encoded, answerPiece) {
		if request.Respond(piece) != nil {
			return
		}
	}
	_ = request.Respond(nil) // The caller gives up by itself.
}

// Refusal is a broker's own word for why it did not answer.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// Ask puts a question to the node whose bus is at address, and waits as long as ctx lets it.
func (m Matter[Q, A]) Ask(ctx context.Context, address string, node NodeID, question Q) (answer A, err error) {
	ctx, broken := context.WithCancelCause(ctx)
	defer broken(nil)
	encoded, err := deskEncoding.Marshal(question)
	if err != nil {
		return answer, err
	}
	conn, err := connectTo(ctx, address, broken)
	if err != nil {
		return answer, err
	}
	defer conn.Close()
	inbox, err := conn.SubscribeSync(conn.NewInbox())
	if err != nil {
		return answer, err
	}
	if err := conn.PublishRequest(m.subject(node), inbox.Subject, encoded); err != nil {
		return answer, err
	}
	var whole []byte
	for {
		piece, err := inbox.NextMsgWithContext(ctx)
		switch {
		case errors.Is(err, nats.ErrNoResponders):
			return answer, ErrNoDesk
		case err != nil && ctx.Err() != nil:
			return answer, context.Cause(ctx)
		case err != nil:
			return answer, err
		case len(piece.Data) > 0:
			whole = append(whole, piece.Data...)
			continue
		}
		var result answered[A]
		if err := deskDecoding.Unmarshal(whole, &result); err != nil {
			return answer, err
		}
		if result.Refusal != "" {
			return answer, Refusal(result.Refusal)
		}
		return result.Answer, nil
	}
}

// Roster returns the bus address of every broker that the server at address knows of.
func Roster(ctx context.Context, address string) (map[NodeID]string, error) {
	conn, err := connectTo(ctx, address, func(error) {})
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	present, err := ask(ctx, conn, question{})
	if err != nil {
		return nil, err
	}
	return rosterOf(address, present), nil
}

func rosterOf(address string, present []Presence) map[NodeID]string {
	roster := map[NodeID]string{}
	for _, presence := range present {
		maps.Copy(roster, presence.Peers)
	}
	for _, presence := range present {
		roster[presence.Node] = address
	}
	return roster
}
