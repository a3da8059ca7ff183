package main

import (
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestVersionSaysHowTheProgramWasBuilt(t *testing.T) {
	short := output(t, "--version")
	require.True(t, strings.HasPrefix(output(t, "version"), short))
	require.Equal(t, map[string]*string{
		"version": new(strings.Fields(short)[1]), "commit": thisBuild().Commit, "go": new(runtime.Version()), "os": new(runtime.GOOS), "arch": new(runtime.GOARCH),
	}, decode[map[string]*string](t, output(t, "version --json")))
}
