- rule_name: carts
  redis_addr: "127.0.0.1:6379"
  redis_db: "0-2"
  scan_match: "cart:*"
  scan_type: hash
  scan_count: 500
  pipeline_batch_size: 200
  default_ttl: 2h
  max_ttl: 48h
  add_random_ttl: 15m
  multiple_goroutines: true
- redis_addr: "127.0.0.1:6379"
  redis_db: 3
  dry_run: true
  max_ttl: 300
