package postgres

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/splitfold/splitfold/sinks/warehouse"
)

var errOvertaken = errors.New("another process has moved this partition's position")

// Rows are sent without waiting for more once they take a limit, which doubles from
// firstBytes to mostBytes. The server so has work at once, and then few COPYs and commits.
const firstBytes, mostBytes = 1 << 20, 8 << 20

// writer holds one transaction from when a feed's rows are first sent until its commit.
type writer struct {
	*destination
	feed    warehouse.Feed
	stored  warehouse.Position
	tx      pgx.Tx
	cleared bool
	// unsent has rows in COPY's format, which take size bytes.
	unsent      map[*warehouse.Table][]*[]byte
	size, limit int
}

// pieceBytes is the room of a buffer. It takes rows until most of that is used.
const pieceBytes = 1 << 20

var buffers = sync.Pool{New: func() any { return new(make([]byte, 0, pieceBytes)) }}

func (w *writer) start(ctx context.Context) (err error) {
	if w.tx == nil {
		w.tx, err = w.begin(ctx)
	}
	return err
}

// Write wants a commit once it has enough, and holds no connection before that. A refill
// stays one transaction, so that readers see the old rows until they see the new.
func (w *writer) Write(ctx context.Context, all []warehouse.Rows) (bool, error) {
	for _, rows := range all {
		for part := range slices.Chunk(rows.Picked, 1024) {
			pieces := w.unsent[rows.Table]
			if len(pieces) == 0 || len(*pieces[len(pieces)-1]) > pieceBytes*3/4 {
				pieces = append(pieces, buffers.Get().(*[]byte))
				w.unsent[rows.Table] = pieces
			}
			piece := pieces[len(pieces)-1]
			before := len(*piece)
			*piece = appendRows(*piece, rows.Pick(part), w.feed.Partition)
			w.size += len(*piece) - before
		}
	}
	switch {
	case w.feed.Table != nil:
		return true, w.merge(ctx)
	case w.size < w.limit:
		return false, nil
	}
	w.limit = min(2*w.limit, mostBytes)
	return !w.cleared, w.send(ctx)
}

// send copies the events and exposures that are unsent.
func (w *writer) send(ctx context.Context) error {
	err := w.start(ctx)
	for _, table := range w.feed.Tables() {
		if err == nil && len(w.unsent[table]) > 0 {
			err = w.copy(ctx, table, w.name(table.Name))
		}
	}
	return err
}

func columnsOf(table *warehouse.Table, prefix string) string {
	var names []string
	for _, c := range table.Columns {
		names = append(names, prefix+pgx.Identifier{c.Name}.Sanitize())
	}
	if !table.Keyed() {
		names = append(names, "shard")
	}
	return strings.Join(names, ", ")
}

func (w *writer) copy(ctx context.Context, table *warehouse.Table, into string) error {
	data := net.Buffers{[]byte(copyHeader)}
	for _, piece := range w.unsent[table] {
		data = append(data, *piece)
	}
	data = append(data, []byte(copyTrailer))
	statement := fmt.Sprintf("COPY %s (%s) FROM STDIN (FORMAT binary)", into, columnsOf(table, ""))
	if _, err := w.tx.Conn().PgConn().CopyFrom(ctx, &data, statement); err != nil {
		return fmt.Errorf("copying into %s: %w", into, err)
	}
	for _, piece := range w.unsent[table] {
		w.size, *piece = w.size-len(*piece), (*piece)[:0]
		buffers.Put(piece)
	}
	delete(w.unsent, table)
	return nil
}

// merge sends the rows of a keyed table, which keeps the highest version of each key.
func (w *writer) merge(ctx context.Context) error {
	if err := w.start(ctx); err != nil {
		return err
	}
	table := w.feed.Table
	target, staged, columns := w.name(table.Name), "pg_temp.splitfold_"+table.Name, columnsOf(table, "")
	_, err := w.tx.Exec(ctx, fmt.Sprintf("CREATE TEMP TABLE IF NOT EXISTS %s (LIKE %s) ON COMMIT DELETE ROWS", staged, target))
	if err == nil {
		err = w.copy(ctx, table, staged)
	}
	if err == nil {
		_, err = w.tx.Exec(ctx, fmt.Sprintf(`INSERT INTO %[1]s AS held (%[2]s) SELECT %[2]s FROM %[3]s
			ON CONFLICT (key) DO UPDATE SET (%[2]s) = (%[4]s) WHERE excluded.version > held.version`,
			target, columns, staged, columnsOf(table, "excluded.")))
	}
	return err
}

func (w *writer) Commit(ctx context.Context, removals warehouse.Removals, to warehouse.Position) error {
	if err := w.send(ctx); err != nil {
		return err
	}
	for _, table := range w.feed.Tables() {
		for column, values := range removals {
			if err := w.remove(ctx, table, column, values); err != nil {
				return fmt.Errorf("deleting from %s: %w", w.name(table.Name), err)
			}
		}
	}
	// The position is compared last, so that a writer which hangs holds no other up.
	moved, err := w.tx.Exec(ctx, "UPDATE "+w.name(positions)+` SET next_offset = $1, next_batch = $2
		WHERE source = $3 AND partition = $4 AND next_offset = $5 AND next_batch = $6 AND installation = $7`,
		to.Offset, to.Batches, w.feed.Source(), w.feed.Partition, w.stored.Offset, w.stored.Batches, w.installation)
	if err != nil {
		return err
	} else if moved.RowsAffected() != 1 {
		return errOvertaken
	}
	err = w.tx.Commit(ctx)
	w.tx, w.stored, w.cleared = nil, to, false
	return err
}

func (w *writer) remove(ctx context.Context, table *warehouse.Table, column string, values map[string][]warehouse.Range) error {
	var texts []string
	var from, through []int64
	for value, ranges := range values {
		for _, r := range ranges {
			texts, from, through = append(texts, string(appendText(nil, []byte(value)))), append(from, r.From), append(through, r.Through)
		}
	}
	within := "t.version BETWEEN r.first AND r.last"
	if !table.Keyed() {
		within = fmt.Sprint("extract(epoch FROM t.time) * 1000000 BETWEEN r.first AND r.last AND t.shard = ", w.feed.Partition)
	}
	_, err := w.tx.Exec(ctx, fmt.Sprintf("DELETE FROM %s t USING unnest($1::text[], $2::bigint[], $3::bigint[]) AS r (value, first, last) WHERE t.%s = r.value AND %s",
		w.name(table.Name), pgx.Identifier{column}.Sanitize(), within), texts, from, through)
	return err
}

func (w *writer) Clear(ctx context.Context) error {
	err := w.start(ctx)
	for _, table := range w.feed.Tables() {
		if err == nil {
			_, err = w.tx.Exec(ctx, "DELETE FROM "+w.name(table.Name)+" WHERE shard = $1", w.feed.Partition)
		}
	}
	w.cleared = true
	return err
}

func (w *writer) Close() {
	if w.tx != nil {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = w.tx.Rollback(ctx) // If it fails the connection is closed, to the same effect.
	}
}
