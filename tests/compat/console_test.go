package compat_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/tests/compat/cluster"
)

// console is a `troupe dev` with the topic orders, and a browser.
type console struct {
	*browser
	process *cluster.Process
	origin  string
	seeds   kgo.Opt
	client  *kgo.Client
}

func troupeUnderTest(t *testing.T) cluster.Troupe {
	troupe, ok := subject.(cluster.Troupe)
	if !ok {
		t.Skip("this needs the troupe command")
	}
	return troupe
}

func openConsole(t *testing.T, flags ...string) (context.Context, *console) {
	ctx := patientContext(t)
	free, err := cluster.FreeAddrs(2)
	require.NoError(t, err)
	c := &console{browser: openBrowser(t, ctx), origin: "http://" + free[0]}
	dev := troupeUnderTest(t).Command("dev", "--data-dir", t.TempDir(), "--port", "0", "--bus", free[1], "--http", free[0], "--json")
	dev.Args = append(dev.Args, flags...)
	printed, err := dev.StdoutPipe()
	require.NoError(t, err)
	c.process, _ = background(t, dev)
	var ready struct {
		Bootstrap string `json:"bootstrap_servers"`
	}
	require.NoError(t, json.NewDecoder(printed).Decode(&ready))
	c.seeds = kgo.SeedBrokers(strings.Split(ready.Bootstrap, ",")...)
	c.client = c.connect(kgo.DefaultProduceTopic("orders"))
	_, err = kadm.NewClient(c.client).CreateTopic(ctx, 3, 3, nil, "orders")
	require.NoError(t, err)
	return ctx, c
}

func (c *console) connect(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, c.seeds)...)
	require.NoError(c.t, err)
	c.t.Cleanup(client.Close)
	return client
}

func (c *console) requireQuietAndAtHome() {
	requests, complaints := c.noted()
	require.Empty(c.t, complaints)
	require.Contains(c.t, requests, c.origin+"/console/cluster")
	for _, url := range requests {
		require.True(c.t, strings.HasPrefix(url, c.origin+"/"), url)
	}
}

func (c *console) asked(path string) (count int) {
	requests, _ := c.noted()
	return len(slices.DeleteFunc(requests, func(url string) bool { return !strings.HasPrefix(url, c.origin+path) }))
}

// awaitPolls lets the page update itself so many times.
func (c *console) awaitPolls(n int) {
	want := c.asked("/console/cluster") + n
	require.NoError(c.t, cluster.Await(c.ctx, func() error {
		if c.asked("/console/cluster") < want {
			return errors.New("the page has stopped polling")
		}
		return nil
	}))
}

func TestConsoleKillsALeaderFromTheKeyboardAndShowsTheNewOne(t *testing.T) {
	ctx, c := openConsole(t)
	leaderOtherThan := func(deposed int32) (leader int32) {
		require.NoError(t, cluster.Await(ctx, func() error {
			request := kmsg.NewPtrMetadataRequest()
			request.Topics = []kmsg.MetadataRequestTopic{{Topic: new("orders")}}
			response, err := request.RequestWith(ctx, c.client)
			if err != nil {
				return err
			}
			for _, p := range response.Topics[0].Partitions {
				if leader = p.Leader; p.Partition == 1 && leader > 0 && leader != deposed {
					return nil
				}
			}
			return errors.New("orders/1 has no other leader")
		}))
		return leader
	}
	old := leaderOtherThan(-1)

	c.visit(c.origin)
	c.see("h1", "All is well")
	c.activate("Partitions")
	c.see(".detail h2", "orders/0")
	c.tabTo("orders/0")
	c.press(kb.ArrowDown)
	c.see(".detail h2", "orders/1")
	c.see(".detail .facts", fmt.Sprintf("LeaderBroker %d", old))
	c.activate("Kill the leader")

	c.see(".in-force", fmt.Sprintf("Broker %d is killed", old))
	c.see(".detail header", "Under-replicated")
	c.see(".detail .facts", fmt.Sprintf("LeaderBroker %d", leaderOtherThan(old)))
	c.see(".why", fmt.Sprintf("roker %d", old))
	require.Equal(t, "Kill the leader", c.evaluate(focusedName), "the updates took the focus")

	c.activate("Heal all")
	c.see(".detail header", "In sync")
	c.activate("Brokers")
	c.activate("Crash replica orders/0")
	c.see(".tree", "1 restart")
	require.Equal(t, "Crash replica orders/0", c.evaluate(focusedName))
	require.Zero(t, c.asked("/console/trace"), "only the diagram may have the brokers trace")
	c.requireQuietAndAtHome()

	c.activate("Faults")
	c.see("form", "Cut the link")
	c.activate("Cut the link")
	c.see(".afflictions", "between broker 1 and every other broker is cut")
	for id := 1; id <= cluster.Size; id++ {
		c.activate(fmt.Sprintf("Kill broker %d", id))
		c.see(".afflictions", fmt.Sprintf("Broker %d is killed", id))
	}
	c.see("[role=alert]", "No broker answers.")
	c.activate("Partitions")
	c.see(".stale .rows", "orders/2")

	c.process.Kill()
	c.see("[role=alert]", "The console has lost its server.")
}

func TestConsoleShowsAnObserverTheFaultsButNoButtons(t *testing.T) {
	secret, observerSecret := filepath.Join(t.TempDir(), "secret"), filepath.Join(t.TempDir(), "observer")
	require.NoError(t, os.WriteFile(secret, []byte("the-secret-of-the-brokers"), 0o600))
	require.NoError(t, os.WriteFile(observerSecret, []byte("the-secret-of-the-observer"), 0o600))
	ctx, c := openConsole(t, "--secret-file", secret, "--observer-secret-file", observerSecret)
	as := func(secret string) string { return strings.Replace(c.origin, "//", "//anyone:"+secret+"@", 1) }

	c.visit(as("the-secret-of-the-brokers") + "/#faults")
	c.see(".actions", "Kill")
	c.activate("Kill broker 2")
	c.see(".afflictions", "Heal broker 2")

	observer := openBrowser(t, ctx)
	observer.visit(as("the-secret-of-the-observer") + "/#faults")
	observer.see(".note", "The observer's secret cannot cause faults")
	observer.see(".afflictions", "Broker 2 is killed")
	require.Equal(t, "0", observer.evaluate("document.querySelectorAll('.harm, .mend').length"))
	observer.activate("Trace")
	observer.see(".decisions", "broker 2")
	_, complaints := observer.noted()
	require.Empty(t, complaints)
}

func TestConsoleShowsNamesAsText(t *testing.T) {
	const group, client = `<img src=x onerror=alert(1)>&amp;"'`, `</bdi><script>alert(2)</script>`
	ctx, c := openConsole(t)
	member := c.connect(kgo.ClientID(client), kgo.ConsumerGroup(group), kgo.ConsumeTopics("orders"), kgo.DisableAutoCommit())
	require.NoError(t, c.client.ProduceSync(ctx, kgo.StringRecord("a")).FirstErr())
	require.NoError(t, member.CommitRecords(ctx, member.PollFetches(ctx).Records()...))
	require.NoError(t, c.client.ProduceSync(ctx, kgo.StringRecord("b"), kgo.StringRecord("c")).FirstErr())

	const markup = "document.querySelectorAll('main img, main script').length"
	c.visit(c.origin + "/#trace?heartbeats=on&group=" + url.QueryEscape(group))
	c.see(".diagram", group)
	c.see(".diagram", client)
	c.see(".decisions", group)
	require.Equal(t, "0", c.evaluate(markup))

	c.visit(c.origin + "/#trace?heartbeats=on")
	c.see(".scroller li:nth-child(n + 100)", "heartbeat")
	c.tabTo("Events")
	c.press(kb.PageUp)
	c.see(".heading", "Paused.")
	c.awaitPolls(1)
	traced := c.asked("/console/trace")
	c.awaitPolls(2)
	require.Equal(t, traced, c.asked("/console/trace"), "a paused diagram has the brokers trace")
	c.activate("Resume")
	c.see(".heading", "Live.")

	c.activate("Groups")
	c.see(".detail h2", group)
	c.see(".detail table", client)
	c.see(".why", "<img src=x")
	require.Equal(t, "0", c.evaluate(markup))
	c.evaluate("getSelection().selectAllChildren(document.querySelector('.detail h2'))")
	c.awaitPolls(2)
	require.Equal(t, group, c.evaluate("getSelection()"), "the updates took the selection")

	c.activate("Faults")
	c.see("main", "Break a broker")
	c.activate("Overview")
	c.see(".of-groups", group)
	require.Equal(t, "0", c.evaluate(markup))
	c.requireQuietAndAtHome()
}

func TestAnotherSitesPageCanNeitherReadTheConsoleNorCauseAFault(t *testing.T) {
	_, c := openConsole(t)
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "<!doctype html><title>Another site</title><body>")
	}))
	defer other.Close()
	const kill = `method: 'POST', body: '{"action": "kill", "broker": 1}', headers: {'Content-Type': 'application/json'}`
	status := func(url, options string) string {
		return c.evaluate(fmt.Sprintf("fetch(%q, {%s}).then((r) => r.status, () => 'withheld')", url, options))
	}
	readable := []string{"/", "/console/cluster", "/console/trace", "/api/faults", "/metrics"}

	c.visit(other.URL)
	require.Equal(t, "200", status(other.URL, ""))
	for _, mode := range []string{"mode: 'cors',", "mode: 'no-cors',"} {
		for _, path := range readable {
			require.Equal(t, "withheld", status(c.origin+path, mode), path)
		}
		require.Equal(t, "withheld", status(c.origin+"/api/faults", mode+kill))
	}
	c.evaluate(fmt.Sprintf("new Promise((onload) => document.body.append(Object.assign(document.createElement('iframe'), {src: %q, onload})))", c.origin))
	_, complaints := c.noted()
	require.Zero(t, c.asked("/console/page/"), "the console was framed")
	require.NotEmpty(t, complaints)

	// A site whose name now leads to the port is of the same origin. Its page would not have our policy.
	c.bypassPolicy()
	c.visit(strings.Replace(c.origin, "127.0.0.1", reboundName, 1) + "/healthz")
	require.Equal(t, "200", status("/healthz", ""))
	for _, path := range readable {
		require.Equal(t, "421", status(path, ""), path)
	}
	require.Equal(t, "421", status("/metrics", "headers: {'Accept-Language': ''}"))
	require.Equal(t, "421", status("/api/faults", kill))

	c.visit(c.origin)
	const inForce = "fetch('/api/faults').then((r) => r.json()).then((answer) => answer.faults.length)"
	require.Equal(t, "0", c.evaluate(inForce))
	require.Equal(t, "204", status("/api/faults", kill), "the same request works from the console's own page")
	require.Equal(t, "1", c.evaluate(inForce))
}

func TestAnyBrokersConsoleShowsTheClusterAndSaysThatFaultsAreOff(t *testing.T) {
	ctx, brokers := start(t, troupeUnderTest(t))
	c := &console{browser: openBrowser(t, ctx), origin: "http://" + brokers.Brokers[2].HTTPAddr()}
	c.visit(c.origin + "/#faults")
	c.see("main", "troupe serve --allow-faults")
	c.activate("Overview")
	c.see(".card:first-child", "Broker 1")
	c.see("h1", "All is well")
	require.Equal(t, "0", c.evaluate("document.querySelectorAll('button').length"))

	brokers.Brokers[0].Kill()
	brokers.Brokers[1].Kill()
	c.see("h1", "Brokers 1 and 2 are down")
	c.see("[role=alert]", "The metadata quorum is lost.")
	c.requireQuietAndAtHome()
}
