package main

import (
	"encoding/xml"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestEveryBenchmarkFitsTheDiskBudgetAndHasAPlaceInThePage(t *testing.T) {
	page, err := os.ReadFile("../../../../" + pagePath)
	require.NoError(t, err)
	for _, s := range sections(plan{}, nil) {
		_, err := replaceSection(string(page), s.name, "")
		require.NoError(t, err)
		for _, b := range s.benchmarks {
			systems := 2
			if b.troupeOnly {
				systems = 1
			}
			require.NoError(t, plan{}.check(b, systems))
		}
	}
	flood := produceBenchmark(usual.shape, plan{})
	require.ErrorContains(t, plan{rounds: 6}.check(flood, 2), "6 rounds would write more than 10 GB; ask for at most 5")
	require.ErrorContains(t, plan{rounds: -1}.check(flood, 2), "negative")
}

func TestOnlyChoosesPartsAndWhatTheyRestOn(t *testing.T) {
	wanted, err := only("Latency, trace")
	require.NoError(t, err)
	var chosen []string
	for _, s := range sections(plan{}, nil) {
		for _, b := range s.benchmarks {
			if wanted(s, b) {
				chosen = append(chosen, b.name)
			}
		}
	}
	require.Equal(t, []string{"Producing records of 1 KiB", "Latency at half of the peak", "Latency of one record", "Tracing"}, chosen)

	for _, list := range []string{"", "produce,group"} {
		_, err = only(list)
		require.ErrorContains(t, err, "one or more of targets,connections,")
	}
}

func exampleFindings() *findings {
	return &findings{names: []string{"Troupe", "Kafka <4>"}, rows: []*row{
		{requestRate, [2][]float64{{9000, 3000, 4000}, {1000, 2000, 1500}}},
		{readRate, [2][]float64{{90, 10, 30}, {70, 50, 100, 20}}},
		{pacedP99, [2][]float64{{3}, {2}}},
		{measure{"Size", 1}, [2][]float64{{2, 1}}},
	}}
}

func TestTableGivesLossesAndTiesAsWellAsWins(t *testing.T) {
	require.Equal(t, []string{
		"| Measure | Troupe | Kafka <4> | Ratio | Must, goal | Reached |",
		"| --- | ---: | ---: | ---: | ---: | ---: |",
		"| Requests a second from 200 connections | 4,000 (3,000–9,000) | 1,500 (1,000–2,000) | 2.67 | 1.2, 2 | goal |",
		"| Three groups reading a backlog, MB/s | 30 (10–90) | 60 (20–100) | parity (0.50) | 1, 1.2 | must |",
		"| p99 from produce to consume at half Kafka's peak, ms | 3.00 (3.00–3.00) | 2.00 (2.00–2.00) | 1.50 | 0.8, 0.5 | **neither** |",
		"| Size | 1.5 (1.0–2.0) |  |  |  |  |",
		"",
	}, strings.Split(exampleFindings().table(), "\n"))
}

func TestTheCostOfTLSIsEachSystemsOwn(t *testing.T) {
	found := &findings{names: []string{"Troupe", "Kafka"}, rows: []*row{
		{plaintext.produceRate(), [2][]float64{{100, 200, 900}, {100}}},
		{withTLS.produceRate(), [2][]float64{{100, 150, 160}, {50}}},
		{withTLS.readRate(), [2][]float64{{1}, {1}}},
	}}
	addCostOfTLS(found)
	require.Equal(t, []*row{{measure{"Produce rate, TLS / plaintext", 2}, [2][]float64{{0.5, 0.75, 0.8}, {0.5}}}}, found.rows[3:])
}

func TestOneBadRoundOfThePeersHidesNoLoss(t *testing.T) {
	require.Equal(t, "**neither**", targets[readRate].verdict(&row{readRate, [2][]float64{{60, 60, 60, 60, 60}, {59, 100, 100, 100, 100}}}))
}

func TestChartDrawsALossOnTheOtherSideOfParity(t *testing.T) {
	found := exampleFindings()
	drawn := chart(found.names[1], found.bars())
	require.NoError(t, xml.Unmarshal([]byte(drawn), new(struct{})))
	require.Contains(t, drawn, `d="M484 75H574.6" stroke="#2a7f62"`)
	require.Contains(t, drawn, `d="M484 97H420.0" stroke="#8a8f98"`)
	require.Contains(t, drawn, `d="M484 119H446.6" stroke="#c2452d"`)
}

func TestATableReplacesOnlyItsOwnSection(t *testing.T) {
	page := "a\n<!-- bench: x -->\nold\n<!-- bench: end -->\nb\n<!-- bench: y -->\nold\n<!-- bench: end -->\n"
	rewritten, err := replaceSection(page, "x", "new\n")
	require.NoError(t, err)
	require.Equal(t, strings.Replace(page, "old", "new", 1), rewritten)
	_, err = replaceSection(page, "z", "new\n")
	require.ErrorContains(t, err, "no place for the table")
}

func TestAClientReadsEachTemplateAsFullOfItsRecords(t *testing.T) {
	for _, s := range shapes {
		encoded := s.template()
		require.InEpsilon(t, s.batchBytes, encoded.size(), 0.07, s)
		batch := encoded.batch(identity{7, 0})
		renumber(batch, identity{7, 0}, 99)
		read, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{}, &kmsg.FetchResponseTopicPartition{RecordBatches: batch}, kgo.DefaultDecompressor(), nil)
		require.NoError(t, read.Err, s)
		require.Len(t, read.Records, int(encoded.count), s)
		require.Len(t, read.Records[0].Value, s.recordSize, s)
	}
}
