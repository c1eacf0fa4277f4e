package redlocktest_test

import (
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redlock/redlock/redlocktest"
)

func (r rig) runID() string {
	r.Helper()
	return r.do("EVAL", "return string.match(redis.call('INFO', 'server'), 'run_id:(%x+)')", "0")
}

func (r rig) freeze() {
	if runtime.GOOS == "windows" && r.node.Addr() != "node0.invalid:6379" {
		r.Skip("Windows cannot freeze a process")
	}
	r.node.Freeze()
}

func TestCrashClosesAndRefusesConnections(t *testing.T) {
	onEveryBackEnd(t, func(r rig) {
		w := r.connect(r.link)
		r.node.Crash()
		w.expectEnd()
		if _, err := r.link.Dial(r.Context(), "", ""); err == nil {
			r.Error("dialled a crashed node")
		}
		if _, err := r.node.Do("PING"); err == nil {
			r.Error("a crashed node answered")
		}
	})
}

func TestRestartKeepsTheDataAskedFor(t *testing.T) {
	for memory, want := range map[redlocktest.Memory]string{
		redlocktest.Empty:   "",
		redlocktest.Stale:   "hash kept list released set zset",
		redlocktest.Durable: "hash kept list newer set zset",
	} {
		t.Run(memory.String(), func(t *testing.T) {
			onEveryBackEnd(t, func(r rig) {
				r.do("SET", "kept", "v", "PX", "3600000")
				r.do("SET", "released", "v")
				r.do("SET", "brief", "v", "PX", "20")
				r.do("HSET", "hash", "f", "v")
				r.do("RPUSH", "list", "a", "b")
				r.do("SADD", "set", "m")
				r.do("ZADD", "zset", "1", "m")
				r.node.Snapshot()
				r.do("DEL", "released")
				r.do("SET", "newer", "v")
				r.do("ZADD", "zset", "2", "m")
				addr, runID := r.node.Addr(), r.runID()

				r.node.Crash()
				time.Sleep(50 * time.Millisecond)
				r.node.Restart(memory)

				r.wantKeys(want)
				r.connect(r.link)
				if r.node.Addr() != addr || r.runID() == runID || len(runID) != 40 {
					r.Errorf("was %s at %s, is %s at %s", runID, addr, r.runID(), r.node.Addr())
				}
				if memory == redlocktest.Empty {
					return
				}
				if ttl := r.node.TTL("kept"); ttl <= 0 || ttl > time.Hour-45*time.Millisecond {
					r.Errorf("TTL is %v; the time spent down must count", ttl)
				}
				score := map[redlocktest.Memory]string{redlocktest.Stale: "1", redlocktest.Durable: "2"}[memory]
				got := r.do("HGET", "hash", "f") + r.do("LRANGE", "list", "0", "-1") + r.do("SMEMBERS", "set") + r.do("ZSCORE", "zset", "m")
				if got != "va\nbm"+score {
					r.Errorf("values are %q", got)
				}
			})
		})
	}
}

func TestASnapshotOutlastsRestarts(t *testing.T) {
	onEveryBackEnd(t, func(r rig) {
		r.do("SET", "unsaved", "v")
		r.node.Restart(redlocktest.Stale)
		r.wantKeys("")
		r.do("SET", "saved", "v")
		r.freeze()
		r.node.Snapshot()
		r.node.Restart(redlocktest.Empty)
		r.node.Restart(redlocktest.Durable)
		r.wantKeys("")
		r.node.Restart(redlocktest.Stale)
		r.wantKeys("saved")
	})
}

func TestDurableRestartKeepsEveryAnsweredWrite(t *testing.T) {
	onEveryBackEnd(t, func(r rig) {
		w := r.connect(r.link)
		answered := make(chan int)
		go func() {
			n := 0
			for ; ; n++ {
				_, _ = w.Write([]byte("*2\r\n$4\r\nINCR\r\n$1\r\nn\r\n")) // a failure shows in the read
				if _, err := w.readLine(time.Minute); err != nil {
					break
				}
				if n == 20 {
					go r.node.Crash()
				}
			}
			answered <- n
		}()
		want := <-answered
		r.node.Restart(redlocktest.Durable)
		if got, _ := strconv.Atoi(r.do("GET", "n")); got < want {
			r.Errorf("%d writes were answered, and %d kept", want, got)
		}
	})
}

func TestFlushKeepsConnectionsAndRunID(t *testing.T) {
	onEveryBackEnd(t, func(r rig) {
		w, runID := r.connect(r.link), r.runID()
		r.do("SET", "k", "v")
		r.node.Flush()
		w.send("EXISTS", "k")
		w.expect(":0")

		r.do("SET", "k", "v")
		r.freeze()
		r.node.Flush()
		r.node.Thaw()
		r.wantKeys("")
		if r.runID() != runID {
			r.Error("the run_id changed")
		}
	})
}

func TestAFrozenNodeRunsItsBacklogOnThaw(t *testing.T) {
	onEveryBackEnd(t, func(r rig) {
		old, quitter := r.connect(r.link), r.connect(r.link)
		r.freeze()
		fresh := r.dial(r.link)
		old.send("INCR", "a")
		fresh.send("INCR", "b")
		quitter.send("INCR", "c")
		quitter.Close()
		old.expectSilence()
		fresh.expectSilence()
		r.node.Thaw()
		old.expect(":1")
		fresh.expect(":1")
		r.awaitValue("c", "1")
	})
}

func TestACrashWhileFrozenLosesOnlyTheBacklog(t *testing.T) {
	onEveryBackEnd(t, func(r rig) {
		w := r.connect(r.link)
		r.do("SET", "before", "v")
		r.freeze()
		w.send("SET", "during", "v")
		w.expectSilence()
		r.node.Restart(redlocktest.Durable)
		w.expectEnd()
		r.wantKeys("before")
	})
}

func TestInfoDescribesAPlainMaster(t *testing.T) {
	onEveryBackEnd(t, func(r rig) {
		for section, fields := range map[string]string{
			"server":      "run_id: redis_version: _mode:standalone",
			"Replication": "role:master",
			"memory":      "maxmemory:0 maxmemory_policy:noeviction",
		} {
			for field := range strings.FieldsSeq(fields) {
				if !strings.Contains(r.do("INFO", section), field) || !strings.Contains(r.do("INFO"), field) {
					r.Errorf("INFO %s lacks %s", section, field)
				}
			}
		}
	})
}

func TestLookingAtKeys(t *testing.T) {
	onEveryBackEnd(t, func(r rig) {
		r.do("SET", "blank", "")
		if value, ok := r.node.Get("blank"); value != "" || !ok || r.node.TTL("blank") >= 0 {
			r.Errorf("blank: %q, %v, TTL %v", value, ok, r.node.TTL("blank"))
		}
		if _, ok := r.node.Get("missing"); ok || r.node.TTL("missing") != 0 {
			r.Errorf("missing: %v, TTL %v", ok, r.node.TTL("missing"))
		}
		if _, err := r.node.Do("HGET", "blank", "f"); err == nil || !strings.Contains(err.Error(), "WRONGTYPE") {
			r.Errorf("HGET of a string: %v", err)
		}
	})
}

func TestRequestsCountsOnlyWhatClientsSend(t *testing.T) {
	onEveryBackEnd(t, func(r rig) {
		w := r.connect(r.link)
		w.send("eval", "return redis.call('INCR', 'n')", "0")
		w.expect(":1")
		r.do("INCR", "n")
		if all, evals, incrs := r.node.Requests(), r.node.Requests("Eval", "EVALSHA"), r.node.Requests("INCR"); all != 2 || evals != 1 || incrs != 0 {
			r.Errorf("%d in all, %d EVAL, %d INCR; want 2, 1, 0", all, evals, incrs)
		}
	})
}
