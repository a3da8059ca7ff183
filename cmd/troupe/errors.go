package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"syscall"

	"github.com/twmb/franz-go/pkg/kerr"
)

// usageError is a command line that cannot work, whatever the cluster's state.
type usageError string

func (e usageError) Error() string { return string(e) }

func usagef(format string, args ...any) error { return usageError(fmt.Sprintf(format, args...)) }

// unlessInterrupted is for commands that run until they are told to stop, where
// being told is no failure.
func unlessInterrupted(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// rootCause drops what the network libraries wrap around the reason for a failure.
func rootCause(err error) error {
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return errors.New(lookup.Err)
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	switch {
	case errors.Is(err, context.Canceled):
		return errors.New("interrupted")
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, os.ErrDeadlineExceeded):
		return errors.New("no answer in time")
	case errors.Is(err, io.EOF):
		return errors.New("the connection was closed")
	case err != nil && strings.Contains(err.Error(), "response size"): // kgo has no type for a length that is nonsense.
		return errors.New("what answers there does not speak the Kafka protocol")
	}
	return err
}

// refused turns a response's error code into an error in the broker's words.
func refused(code int16, message *string) error {
	known := kerr.TypedErrorForCode(code)
	if known == nil {
		return nil
	}
	reason := known.Description
	if message != nil && *message != "" {
		reason = *message
	}
	return refusal{known, strings.TrimSuffix(reason, ".")}
}

// refusal is an error code with the broker's reason. errors.Is matches it with its kerr.
type refusal struct {
	code   *kerr.Error
	reason string
}

func (r refusal) Is(target error) bool { return target == error(r.code) }

func (r refusal) Error() string {
	if resource, found := guardedBy[r.code]; found {
		return fmt.Sprintf("this user is not authorised to do that to the %s (%s); log in as another, or have an administrator allow it with \"troupe acl add --%[1]s\"",
			resource, r.code.Message)
	}
	return fmt.Sprintf("%s (%s)", r.reason, r.code.Message)
}

// guardedBy has the flag of "troupe acl" for each code that means "not authorised".
var guardedBy = map[*kerr.Error]string{
	kerr.TopicAuthorizationFailed: "topic", kerr.GroupAuthorizationFailed: "group",
	kerr.ClusterAuthorizationFailed: "cluster", kerr.TransactionalIDAuthorizationFailed: "transactional-id",
}

// unauthorised is refused for an error of kgo's that means "not authorised", and nil for any other.
func unauthorised(err error) error {
	if code, ok := errors.AsType[*kerr.Error](err); ok && guardedBy[code] != "" {
		return refused(code.Code, nil)
	}
	return nil
}

func noSuchTopic(topic string) error {
	return fmt.Errorf("there is no topic %q; \"troupe topic list\" shows those there are, and \"troupe topic create\" makes one", topic)
}

// topicRefused is refused, for a request that needs its topic to exist.
func topicRefused(topic string, code int16, message *string) error {
	if code == kerr.UnknownTopicOrPartition.Code {
		return noSuchTopic(topic)
	}
	if err := refused(code, message); err != nil {
		return fmt.Errorf("topic %q: %w", topic, err)
	}
	return nil
}
