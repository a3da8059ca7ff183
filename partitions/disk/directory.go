package disk

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// FormatVersion is the layout of the data directories that this release writes.
const FormatVersion = 1

const (
	identityName = "troupe.json"
	lockName     = ".lock"
)

// NewerFormatError reports a data directory written by a later release.
type NewerFormatError struct {
	Path             string
	Found, Supported int
}

func (e *NewerFormatError) Error() string {
	return fmt.Sprintf("data directory %q uses format %d but this broker reads up to %d; "+
		"start the release that wrote it, or a later one", e.Path, e.Found, e.Supported)
}

// identity is the content of troupe.json. It is replaced whole and synced, so
// the mark of possible loss can never lag behind the boot id.
type identity struct {
	Format       int    `json:"format"`
	ClusterID    string `json:"cluster_id"`
	BrokerID     int32  `json:"broker_id"`
	BootID       string `json:"boot_id"`
	CleanStop    bool   `json:"clean_stop"`
	PossibleLoss bool   `json:"possible_loss"`
}

// Directory is a broker's data directory, locked against other processes. It
// is safe for concurrent use.
type Directory struct {
	volume Volume
	path   string
	// wasClean is how the last run left the directory.
	wasClean bool

	mutex    sync.Mutex
	lock     io.Closer // Nil once closed.
	identity identity  // As on disk.
}

// OpenDirectory creates or opens the data directory of a broker. bootID is
// normally BootID(). A directory that is refused is left as it was.
func OpenDirectory(volume Volume, path string, brokerID int32, bootID string) (*Directory, error) {
	if path == "" {
		return nil, errors.New("the data directory's path is empty; name a directory")
	}
	if err := MkdirAll(volume, path); err != nil {
		return nil, unusable(path, err)
	}
	// Locking creates a file, so look first at whose directory this is.
	if _, err := readIdentity(volume, path, brokerID); err != nil {
		return nil, err
	}
	lock, err := volume.Lock(filepath.Join(path, lockName))
	if errors.Is(err, ErrLocked) {
		return nil, fmt.Errorf("data directory %q is locked by another process; "+
			"stop that broker, or choose another directory", path)
	}
	if err != nil {
		return nil, unusable(path, err)
	}
	d := &Directory{volume: volume, path: path, lock: lock}
	if d.identity, err = readIdentity(volume, path, brokerID); err == nil {
		err = d.update(func(id *identity) {
			d.wasClean = id.CleanStop
			pageCacheSurvived := bootID != "" && id.BootID == bootID
			id.PossibleLoss = id.PossibleLoss || !id.CleanStop && !pageCacheSurvived
			id.BootID, id.CleanStop = bootID, false
		})
	}
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return d, nil
}

// Owner returns the id of the broker whose data directory is at path, and changes nothing.
func Owner(files FS, path string) (int32, error) {
	var id identity
	data, err := ReadFile(files, filepath.Join(path, identityName))
	if err != nil {
		return 0, fmt.Errorf("%q is not a broker's data directory: %w", path, err)
	}
	_ = json.Unmarshal(data, &id) // OpenDirectory says what is wrong with it.
	return id.BrokerID, nil
}

// readIdentity returns what a directory says of itself, or for an empty one
// the identity of a broker that has nothing to lose.
func readIdentity(files FS, path string, brokerID int32) (identity, error) {
	names, err := files.ReadDir(path)
	if err != nil {
		return identity{}, unusable(path, err)
	}
	if !slices.Contains(names, identityName) {
		return identity{Format: FormatVersion, BrokerID: brokerID, CleanStop: true}, checkEmpty(path, names)
	}
	data, err := ReadFile(files, filepath.Join(path, identityName))
	if err != nil {
		return identity{}, unusable(path, err)
	}
	// Unmarshal fills what it can, so a later format is recognised even if it
	// has changed the type of another field.
	var id identity
	err = json.Unmarshal(data, &id)
	switch {
	case id.Format > FormatVersion:
		return id, &NewerFormatError{Path: path, Found: id.Format, Supported: FormatVersion}
	case err != nil || id.Format < 1:
		return id, fmt.Errorf("data directory %q has a damaged %s; restore that file, "+
			"or empty the directory so that the broker copies its data from its peers", path, identityName)
	case id.BrokerID != brokerID:
		return id, fmt.Errorf("data directory %q belongs to broker %d, not %d; "+
			"start it as broker %[2]d, or choose another directory", path, id.BrokerID, brokerID)
	}
	return id, nil
}

func checkEmpty(path string, names []string) error {
	if slices.Contains(names, "meta.properties") {
		return fmt.Errorf("data directory %q belongs to Apache Kafka (it has meta.properties), "+
			"whose data Troupe does not take over; choose a new or empty directory", path)
	}
	for _, name := range names {
		if name != "lost+found" && name != identityName+TemporarySuffix && !strings.HasPrefix(name, ".") {
			return fmt.Errorf("data directory %q is not Troupe's: it holds %q but no %s; "+
				"choose a new or empty directory", path, name, identityName)
		}
	}
	return nil
}

func unusable(path string, err error) error {
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		err = cause.Err
	}
	return fmt.Errorf("data directory %q is not writable: %w; "+
		"choose a directory that this user can write to, on a disk with room", path, err)
}

// Path returns the path that the directory was opened by.
func (d *Directory) Path() string { return d.path }

// Volume returns the file system that holds the directory.
func (d *Directory) Volume() Volume { return d.volume }

// WasClean reports whether everything in the directory was synced when it was opened.
func (d *Directory) WasClean() bool { return d.wasClean }

// ClusterID returns the cluster that the directory belongs to, or "" if none.
func (d *Directory) ClusterID() string {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	return d.identity.ClusterID
}

// SetClusterID binds the directory to a cluster, for good.
func (d *Directory) SetClusterID(clusterID string) error {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if bound := d.identity.ClusterID; bound != "" && bound != clusterID {
		return fmt.Errorf("data directory %q belongs to cluster %q, not %q; "+
			"give the broker its own cluster's peers, or an empty directory", d.path, bound, clusterID)
	}
	return d.update(func(id *identity) { id.ClusterID = clusterID })
}

// MayHaveLostData reports whether the directory bears the mark of possible
// loss. Opening sets it after an unclean stop under another or an unknown boot
// id, and it outlasts restarts until it is cleared.
func (d *Directory) MayHaveLostData() bool {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	return d.identity.PossibleLoss
}

// MarkPossibleLoss sets the mark of possible loss, durably.
func (d *Directory) MarkPossibleLoss() error { return d.setPossibleLoss(true) }

// ClearPossibleLoss removes the mark of possible loss, durably.
func (d *Directory) ClearPossibleLoss() error { return d.setPossibleLoss(false) }

func (d *Directory) setPossibleLoss(marked bool) error {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	return d.update(func(id *identity) { id.PossibleLoss = marked })
}

// Close unlocks the directory. Pass clean only when everything in it has been
// synced. A second Close does nothing.
func (d *Directory) Close(clean bool) error {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if d.lock == nil {
		return nil
	}
	err := errors.Join(d.update(func(id *identity) { id.CleanStop = clean }), d.lock.Close())
	d.lock = nil
	return err
}

// update stores a change to the identity. The caller holds the mutex.
func (d *Directory) update(change func(*identity)) error {
	if d.lock == nil {
		return fmt.Errorf("data directory %q: %w", d.path, fs.ErrClosed)
	}
	next := d.identity
	change(&next)
	data, err := json.MarshalIndent(next, "", "  ")
	if err != nil {
		return err
	}
	if err := WriteAtomic(d.volume, filepath.Join(d.path, identityName), append(data, '\n'), true); err != nil {
		return unusable(d.path, err)
	}
	d.identity = next
	return nil
}
