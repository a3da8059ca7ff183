package gateway

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var rewrite = flag.Bool("rewrite", false, "write the table of APIs into the docs")

func TestDocsListTheAPIsThatAreServed(t *testing.T) {
	const page, columns = "../docs/compatibility.md", 2
	table := "|" + strings.Repeat(" Key | API | Versions |", columns) + "\n|" + strings.Repeat(" ---: | --- | --- |", columns) + "\n"
	rows := make([]string, (len(apis)+columns-1)/columns)
	for i, served := range apis {
		versions := fmt.Sprint(served.oldest)
		if served.newest > served.oldest {
			versions += fmt.Sprint("–", served.newest)
		}
		name := strings.NewReplacer("ACL", "Acl", "ID", "Id", "SASL", "Sasl", "SCRAM", "Scram", "Assignments", "Reassignments").Replace(served.key.Name())
		rows[i%len(rows)] += fmt.Sprintf(" %d | %s | %s |", served.key, name, versions)
	}
	table += "|" + strings.Join(rows, "\n|") + "\n"

	text, err := os.ReadFile(page)
	require.NoError(t, err)
	listed := regexp.MustCompile(`(?m)^\| Key \| API .*\n(\|.*\n)+`)
	if *rewrite {
		text = listed.ReplaceAllLiteral(text, []byte(table))
		require.NoError(t, os.WriteFile(page, text, 0o644))
	}
	require.Equal(t, table, string(listed.Find(text)), "run go test ./gateway -run TestDocs -rewrite")
}
