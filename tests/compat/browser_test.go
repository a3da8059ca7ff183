package compat_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/tests/compat/cluster"
)

// reboundName is the one name that the browser can resolve, and leads to this machine's loopback.
const reboundName = "rebound.test"

// browser is a tab of headless Chromium, which notes every request and every complaint.
type browser struct {
	t   *testing.T
	ctx context.Context

	mu                   sync.Mutex
	requests, complaints []string
}

func openBrowser(t *testing.T, ctx context.Context) *browser {
	path, err := exec.LookPath("chromium")
	require.NoError(t, err, "the console's tests need Chromium; install it, as .ci/run does")
	ctx, stop := chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.WindowSize(1400, 900), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP "+reboundName+" 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	t.Cleanup(stop)
	b := &browser{t: t}
	b.ctx, stop = chromedp.NewContext(ctx, chromedp.WithListener(b.note))
	t.Cleanup(stop)
	return b
}

func (b *browser) note(event any) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch event := event.(type) {
	case *network.EventRequestWillBeSent:
		b.requests = append(b.requests, event.Request.URL)
	case *runtime.EventExceptionThrown:
		b.complaints = append(b.complaints, event.ExceptionDetails.Exception.Description)
	case *runtime.EventConsoleAPICalled:
		b.complaints = append(b.complaints, fmt.Sprint("console.", event.Type))
	case *log.EventEntryAdded:
		b.complaints = append(b.complaints, event.Entry.Text+" "+event.Entry.URL)
	}
}

func (b *browser) noted() (requests, complaints []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.requests), slices.Clone(b.complaints)
}

func (b *browser) visit(url string) {
	b.t.Helper()
	require.NoError(b.t, chromedp.Do(b.ctx, chromedp.Navigate(url)))
}

func (b *browser) press(keys string) {
	b.t.Helper()
	require.NoError(b.t, chromedp.Do(b.ctx, chromedp.KeyEvent(keys)))
}

// evaluate returns what a script gives, or its promise does, as text.
func (b *browser) evaluate(script string) string {
	b.t.Helper()
	text, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("Promise.resolve("+script+").then(String)", chromedp.EvalAwaitPromise))
	require.NoError(b.t, err, script)
	return text
}

// see waits until the text of some element that the selector finds has want in it.
func (b *browser) see(selector, want string) {
	b.t.Helper()
	script := fmt.Sprintf("[...document.querySelectorAll(%q)].map((e) => e.textContent).join('\\n')", selector)
	require.NoError(b.t, cluster.Await(b.ctx, func() error {
		if text := b.evaluate(script); !strings.Contains(text, want) {
			return fmt.Errorf("%s does not say %q, but %q", selector, want, text)
		}
		return nil
	}))
}

const focusedName = "document.activeElement.ariaLabel ?? document.activeElement.textContent"

// tabTo presses Tab until the focus is on the control whose name begins so, and shows it.
func (b *browser) tabTo(name string) {
	b.t.Helper()
	for presses := 0; !strings.HasPrefix(b.evaluate(focusedName), name); presses++ {
		require.Less(b.t, presses, 100, "Tab does not reach %q", name)
		b.press(kb.Tab)
	}
	require.Equal(b.t, "solid", b.evaluate("getComputedStyle(document.activeElement).outlineStyle"), name)
}

func (b *browser) activate(name string) {
	b.t.Helper()
	b.tabTo(name)
	b.press(kb.Enter)
}

func (b *browser) bypassPolicy() {
	_, err := chromedp.Call(b.ctx, page.SetBypassCSP, page.SetBypassCSPParams{Enabled: true})
	require.NoError(b.t, err)
}
