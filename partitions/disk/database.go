package disk

import (
	"bytes"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"go.etcd.io/bbolt"
)

// Database is a small table in one file. It is safe for concurrent use.
type Database interface {
	// Load returns every row.
	Load() (map[string][]byte, error)
	// Commit makes all the changes durable, or none of them. A nil value deletes its key.
	Commit(changes map[string][]byte) error
	Close() error
}

var rowsBucket = []byte("rows")

type boltDatabase struct{ *bbolt.DB }

func (osFS) OpenDatabase(path string) (opened Database, err error) {
	err = guardPages(func() error {
		db, err := bbolt.Open(path, 0o600, &bbolt.Options{Timeout: time.Second})
		if err == nil {
			opened = boltDatabase{db}
		}
		return err
	})
	return opened, err
}

func (d boltDatabase) Load() (map[string][]byte, error) {
	rows := map[string][]byte{}
	return rows, guardPages(func() error {
		return d.View(func(tx *bbolt.Tx) error {
			bucket := tx.Bucket(rowsBucket)
			if bucket == nil {
				return nil
			}
			return bucket.ForEach(func(key, value []byte) error {
				rows[string(key)] = bytes.Clone(value)
				return nil
			})
		})
	})
}

func (d boltDatabase) Commit(changes map[string][]byte) error {
	return d.Update(func(tx *bbolt.Tx) error {
		bucket, err := tx.CreateBucketIfNotExists(rowsBucket)
		if err != nil {
			return err
		}
		for key, value := range changes {
			if value == nil {
				err = errors.Join(err, bucket.Delete([]byte(key)))
			} else {
				err = errors.Join(err, bucket.Put([]byte(key), value))
			}
		}
		return err
	})
}

// guardPages makes an error of the panic with which bbolt meets a bad page, and of
// the memory fault with which it meets a short file.
func guardPages(read func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if reason := recover(); reason != nil {
			err = fmt.Errorf("its pages cannot be read (%v)", reason)
		}
	}()
	return read()
}
