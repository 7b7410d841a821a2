export const HELP = `Distributed locks on etcd, with fencing tokens.

Usage: etcd-fenced-lock run NAME [flags] -- COMMAND…   Run a command while holding a lock
       etcd-fenced-lock list                           Show every lock that is held
       etcd-fenced-lock status NAME                    Show a lock's holders and waiters
       etcd-fenced-lock runs NAME [flags]              Show the runs of a schedule or of --once
       etcd-fenced-lock release NAME --token N         Remove one entry by force
       etcd-fenced-lock serve [flags]                  Serve the HTTP API

run gives the command FENCING_TOKEN and LOCK_NAME, and stops it if the lock is lost.
  --ttl TIME                How long a crashed holder blocks others (10s)
  --timeout TIME            Give up after waiting this long (never)
  --try                     Give up at once if the lock is held
  --shared                  Share the lock with other --shared holders, with no FENCING_TOKEN
  --once ID                 Do nothing if a run with this id has succeeded
  --keep TIME               How long --once remembers a run (30d)
  --stall-timeout TIME      Lose the lock after this long without output (never)
  --kill-after TIME         From SIGTERM to SIGKILL after a loss, at most (5% of the TTL)
  --leave-running           Do not end the command's background processes
  --holder TEXT             The name that others see (hostname:pid)

runs
  --limit N                 How many of the newest runs to show (20)
  --retry ID                Have a schedule's failed or skipped run made again

serve
  --host ADDRESS            Any but loopback needs a bearer token (127.0.0.1)
  --port N                  (2390)
  --bearer-token-file FILE  Or LOCK_BEARER_TOKEN

Every command
  --endpoints HOST,…        Or ETCD_ENDPOINTS (127.0.0.1:2379)
  --cacert FILE             Or ETCD_CACERT
  --cert FILE, --key FILE   Or ETCD_CERT and ETCD_KEY
  --user NAME[:PASSWORD]    Or ETCD_USER
  --password TEXT           Or ETCD_PASSWORD, which other users cannot see
  --prefix TEXT             Where the locks are in etcd (locks/)
  --command-timeout TIME    How long etcd may be silent (15s for run, else 5s)
  --json                    Write JSON
  -h, --help, --version

Where an ETCD_ variable is unset, etcdctl's ETCDCTL_ one of that name is read,
unless ETCD_ENDPOINTS and ETCDCTL_ENDPOINTS are both set and differ.
TIME is such as 500ms, 30s, 5m or 1h30m. A bare number is seconds.

Exit codes. Otherwise run exits as its command did, or with 128 + the signal.
  1   no such entry     70  internal error    75  lock held       126  cannot run
  64  bad usage         71  cannot listen     76  lock lost       127  command not found
  69  etcd unavailable  74  cannot write      77  access denied`;
