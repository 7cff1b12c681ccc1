upstream: redis://127.0.0.1:6379/0
timezone: Europe/Lisbon
backup_keep: 3d
max_clients: 200
protect: ["config:*"]
rules:
  - name: old-history
    match: "*:history"
    action: ZREMRANGEBYSCORE 0 'now - 30*day'
    schedule: "0 3 * * *"
  - name: idle-sessions
    prefix: ["session:", "login:"]
    except: "session:admin:*"
    where: persistent && idle > 30*day
    limit: 50000
    backup: true
    action: DEL
  - name: everything-expires
    match: "*"
    action: ENFORCE.TTL DEFAULT 1d MAX 30d JITTER 1h
    dry_run: true
  - name: erase-user
    args: [id]
    prefix: "user:<id>:"
    action: DEL
