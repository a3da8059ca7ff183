package differential_test

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// An exchange is a step in the form in which it is compared.
type exchange struct {
	label   string
	api     kmsg.Key
	version int16
	answer  tree
	// request is made only for a report.
	request func() tree
}

func (e exchange) String() string {
	return fmt.Sprintf("%s v%d, %q: %s\n\t→ %s", e.api.Name(), e.version, e.label, e.request(), e.answer)
}

// A tree is a message, or a part of one, with aliases for all that is one broker's own.
// It has either text or branches, which are named ".Field" or "[key]".
type tree struct {
	text     string
	branches map[string]tree
}

// The texts that stand for no value.
const (
	hungUp  = "hung up"
	absent  = "absent"
	present = "present"
	null    = "null"
	empty   = "[]"
)

func (t tree) String() string {
	if t.branches == nil {
		return t.text
	}
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(t.branches)) {
		if text := t.branches[name].String(); text != null && text != `""` {
			parts = append(parts, strings.TrimPrefix(name, ".")+":"+text)
		}
	}
	return "{" + strings.Join(parts, " ") + "}"
}

func (a *aliases) tree(message any) tree {
	if message == nil {
		return tree{text: hungUp}
	}
	return a.grow("", reflect.ValueOf(message))
}

// prose names the fields that hold text for people.
var prose = []string{"ErrorMessage", "Documentation"}

func (a *aliases) grow(field string, v reflect.Value) tree {
	if alias, ok := a.of(field, v.Interface()); ok {
		return tree{text: alias}
	}
	switch v.Kind() {
	case reflect.Pointer:
		if v.IsNil() {
			return tree{text: null}
		}
		return a.grow(field, v.Elem())
	case reflect.Struct:
		if tags, ok := v.Interface().(kmsg.Tags); ok {
			return tree{text: cmp.Or(strings.Repeat("tag ", tags.Len()), null)}
		}
		t := tree{branches: map[string]tree{}}
		for f, value := range reflect.ValueOf(comparablePart(v.Interface())).Fields() {
			if !slices.Contains(prose, f.Name) {
				t.branches["."+f.Name] = a.grow(f.Name, value)
			}
		}
		return t
	case reflect.Slice:
		return a.growList(field, v)
	case reflect.String:
		return tree{text: a.quote(v.String())}
	case reflect.Array:
		return tree{text: cmp.Or(strings.TrimLeft(fmt.Sprintf("%x", v.Interface()), "0"), null)}
	}
	if strings.HasSuffix(field, "ErrorCode") {
		return tree{text: codeName(int16(v.Int()))}
	}
	return tree{text: fmt.Sprint(v.Interface())}
}

func codeName(code int16) string {
	if known := kerr.TypedErrorForCode(code); known == nil {
		return "NONE"
	} else if known.Code == code {
		return known.Message
	}
	return fmt.Sprint("code ", code)
}

func (a *aliases) quote(text string) string {
	text = strings.ReplaceAll(text, a.prefix, "")
	if len(text) > 80 {
		return fmt.Sprintf("%.12q… of %d bytes, %.4x", text, len(text), sha256.Sum256([]byte(text)))
	}
	return fmt.Sprintf("%q", text)
}

// growList keeps no order but that of a list whose entries have no key. Kafka gives most
// lists in the order of a hash table.
func (a *aliases) growList(field string, v reflect.Value) tree {
	switch bytes, isBytes := v.Interface().([]byte); {
	case v.IsNil():
		return tree{text: null}
	case v.Len() == 0:
		return tree{text: empty}
	case field == "RecordBatches":
		return a.growList("", reflect.ValueOf(readBatches(bytes)))
	case isBytes:
		return tree{text: a.quote(string(bytes))}
	}

	keyed := map[string][]tree{}
	var texts []string
	for i := range v.Len() {
		entry := a.grow(field, v.Index(i))
		if entry.branches == nil {
			texts = append(texts, entry.text)
		} else if !a.isForeign(v.Index(i)) {
			key := cmp.Or(keyOf(field, entry), fmt.Sprint(i))
			keyed[key] = append(keyed[key], entry)
		}
	}
	if texts != nil {
		return tree{text: fmt.Sprint(slices.Sorted(slices.Values(texts)))}
	}
	if len(keyed) == 0 {
		return tree{text: null}
	}
	t := tree{branches: map[string]tree{}}
	for key, entries := range keyed {
		slices.SortFunc(entries, func(x, y tree) int { return cmp.Compare(x.String(), y.String()) })
		for i, entry := range entries {
			t.branches["["+key+strings.Repeat(" again", i)+"]"] = entry
		}
	}
	return t
}

// keyFields are those that may tell a list's entries apart, the best first.
var keyFields = []string{
	"Group", "TransactionalID", "Topic", "TopicID", "Partition", "MemberID", "InstanceID",
	"ResourceName", "Name", "ApiKey", "ProducerID", "Key", "User",
}

func keyOf(list string, entry tree) string {
	if slices.Contains([]string{"ConfigSynonyms", "Records", ""}, list) {
		return "" // Their order means something.
	}
	unnamed := ""
	for _, field := range keyFields {
		switch key := entry.branches["."+field].text; key {
		case "":
		case null, `""`:
			unnamed = "unnamed"
		default:
			return strings.Trim(key, `"`)
		}
	}
	return unnamed
}

// A difference is one place in which two answers disagree.
type difference struct{ path, kafka, troupe string }

func (d difference) String() string {
	return fmt.Sprintf("%s is %s from Kafka, and %s from Troupe", cmp.Or(d.path, "the answer"), d.kafka, d.troupe)
}

// differences marks the path of whatever lies beside an error code on which both agree.
func differences(path string, kafka, troupe tree) (found []difference) {
	if kafka.branches == nil || troupe.branches == nil {
		if kafka.text != troupe.text {
			found = append(found, difference{strings.TrimPrefix(path, "."), cmp.Or(kafka.text, present), cmp.Or(troupe.text, present)})
		}
		return found
	}
	if code := kafka.branch(".ErrorCode").text; code != absent && code != codeName(0) && code == troupe.branch(".ErrorCode").text {
		path += "(refused)"
	}
	both := maps.Clone(kafka.branches)
	maps.Copy(both, troupe.branches)
	for _, name := range slices.Sorted(maps.Keys(both)) {
		found = append(found, differences(path+name, kafka.branch(name), troupe.branch(name))...)
	}
	return found
}

func (t tree) branch(name string) tree {
	if branch, ok := t.branches[name]; ok {
		return branch
	}
	return tree{text: absent}
}

// succeeded reports whether a response has no error code anywhere.
func succeeded(response kmsg.Response) bool { return newAliases("").tree(response).isClean() }

func (t tree) isClean() bool {
	for name, branch := range t.branches {
		if name == ".ErrorCode" && branch.text != codeName(0) || !branch.isClean() {
			return false
		}
	}
	return true
}

func TestOnlyIdsOrderAndProseAreOverlooked(t *testing.T) {
	type topic = kmsg.CreateTopicsResponseTopic
	answer := func(topics ...topic) tree {
		a, response := newAliases("case1-"), &kmsg.CreateTopicsResponse{Topics: topics}
		a.learn(nil, response)
		return a.tree(response)
	}
	a, b := topic{Topic: "case1-a", TopicID: topicID{1}}, topic{Topic: "case1-b", TopicID: topicID{2}}
	kafka := answer(a, b)

	assert.Empty(t, differences("", kafka, answer(b, topic{Topic: a.Topic, TopicID: topicID{3}, ErrorMessage: new("fine")})))
	assert.Empty(t, differences("", kafka, answer(a, b, topic{Topic: "case2-a"})))
	for want, troupe := range map[difference]tree{
		{"Topics[b].ErrorCode", "NONE", "INVALID_REQUEST"}: answer(a, topic{Topic: b.Topic, TopicID: b.TopicID, ErrorCode: 42}),
		{"Topics[b].TopicID", "id of b", null}:             answer(a, topic{Topic: b.Topic}),
		{"Topics[b].TopicID", "id of b", "id of a"}:        answer(a, topic{Topic: b.Topic, TopicID: a.TopicID}),
		{"Topics[b]", present, absent}:                     answer(a),
		{"Topics[b again]", absent, present}:               answer(a, b, b),
		{"", present, hungUp}:                              newAliases("case1-").tree(nil),
	} {
		assert.Equal(t, []difference{want}, differences("", kafka, troupe))
	}
}
