package deploy_test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	composecli "github.com/compose-spec/compose-go/v2/cli"
	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/linter"
	"github.com/moby/buildkit/frontend/dockerfile/parser"
	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"
	"github.com/stretchr/testify/require"
)

// image is what the Dockerfile's last stage sets.
type image struct {
	builder, user       string
	entrypoint, command []string
}

func parseDockerfile(t *testing.T) (built image) {
	t.Helper()
	parsed, err := parser.Parse(strings.NewReader(source(t, "deploy/Dockerfile")))
	require.NoError(t, err)
	require.Empty(t, parsed.Warnings)
	stages, _, err := instructions.Parse(parsed.AST, linter.New(&linter.Config{
		Warn: func(rule, _, _, message string, _ []parser.Range) { t.Errorf("%s: %s", rule, message) },
	}))
	require.NoError(t, err)
	built.builder = stages[0].BaseName
	for _, instruction := range stages[len(stages)-1].Commands {
		switch instruction := instruction.(type) {
		case *instructions.UserCommand:
			built.user = instruction.User
		case *instructions.EntrypointCommand:
			require.False(t, instruction.PrependShell, "a shell would keep SIGTERM from the broker")
			built.entrypoint = instruction.CmdLine
		case *instructions.CmdCommand:
			built.command = instruction.CmdLine
		}
	}
	return built
}

func TestTheImageIsBuiltFromAllThatItNeeds(t *testing.T) {
	release := regexp.MustCompile(`(?m)^go (\d+\.\d+)`).FindStringSubmatch(source(t, "go.mod"))[1]
	require.Equal(t, "golang:"+release+"-alpine", parseDockerfile(t).builder)

	patterns, err := ignorefile.ReadAll(strings.NewReader(source(t, "deploy/Dockerfile.dockerignore")))
	require.NoError(t, err)
	list := exec.CommandContext(t.Context(), "go", "list", "-deps", "-f", "{{if and .Module .Module.Main}}{{.ImportPath}}{{end}}", "./cmd/troupe")
	list.Dir = filepath.Join("..", "..")
	packages, err := list.Output()
	require.NoError(t, err)
	require.Contains(t, string(packages), "/internal/broker")
	for _, needed := range append(strings.Fields(string(packages)), "go.mod", "go.sum", "LICENSE") {
		needed = strings.TrimPrefix(needed, "github.com/troupe/troupe/")
		ignored, err := patternmatcher.MatchesOrParentMatches(needed, patterns)
		require.NoError(t, err)
		require.False(t, ignored, needed)
	}
}

func TestTheImagesOwnCommandServesTheHost(t *testing.T) {
	built, r := parseDockerfile(t), newRehearsal(t)
	require.Regexp(t, `^[1-9]\d*:[1-9]\d*$`, built.user)
	r.published["localhost:9092"] = "container:9092"
	r.start(machine{host: "container", command: slices.Concat(built.entrypoint, built.command), probes: []string{"http://127.0.0.1:9680/syncz"}})
	r.reaches(1, "localhost:9092")
}

func TestComposeAcceptsItsFileWhoseBrokersServeTheHostAndContainers(t *testing.T) {
	options, err := composecli.NewProjectOptions([]string{"../../deploy/compose.yaml"})
	require.NoError(t, err)
	project, err := options.LoadProject(t.Context())
	require.NoError(t, err)

	built, r := parseDockerfile(t), newRehearsal(t)
	var containers []machine
	for name, service := range project.Services {
		require.FileExists(t, filepath.Join(service.Build.Context, service.Build.Dockerfile))
		require.Equal(t, "/var/lib/troupe", service.Volumes[0].Target)
		for _, port := range service.Ports {
			require.Equal(t, "127.0.0.1", port.HostIP, "nothing here asks for credentials")
			r.published["localhost:"+port.Published] = fmt.Sprintf("%s:%d", name, port.Target)
		}
		check := service.HealthCheck.Test
		container := machine{host: name, command: slices.Concat(built.entrypoint, service.Command), probes: check[len(check)-1:]}
		for variable, value := range service.Environment {
			container.variables = append(container.variables, variable+"="+*value)
		}
		containers = append(containers, container)
	}
	r.start(containers...)
	r.reaches(3, "localhost:9092")
	r.reaches(3, "broker-1:19092")
}
