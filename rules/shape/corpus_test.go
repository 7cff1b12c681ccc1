package shape_test

// A population lists the families of names that one kind of application keeps. Each family deserves one row.
// The families are model-labelled, and the names are generated from them.
type population []string

// tuned are the populations on which the grouping's numbers were chosen.
var tuned = map[string]population{
	"ids with no separator": {"session<md5>", "token<token>", "cart<uuid>"},
	"Java serialization":    {"java user:<n>", "java order:<uuid>", "java login:<login>"},
	"40 tenants":            {"tenant:<tenant40>:session:<md5>", "tenant:<tenant40>:cart:<md5>"},
	"400 tenants first":     {"<tenant400>:session:<md5>", "<tenant400>:cart:<md5>"},
	"express-session":       {"sess:<base64url>"},
	"PHP sessions":          {"PHPREDIS_SESSION:<php>"},
	"JWTs":                  {"revoked:<jwt>"},
	"pages":                 {"page:<url>"},
	"Symfony tags":          {"ns:<base64url>", "ns:\x01tags\x01<name>"},
	"bare numbers":          {"<n>", "settings"},
	"bare digests":          {"<md5>", "settings"},
	"bare UUIDs":            {"<uuid>", "leaderboard"},
	"Django": {
		":1:django.contrib.sessions.cache<base36>", ":1:throttle_user_<login>",
		":1:views.decorators.cache.cache_page..GET.<md5>.<md5>.en-us.UTC", ":1:views.decorators.cache.cache_header..<md5>.en-us.UTC",
	},
	"Celery": {"celery-task-meta-<uuid>", "celery-taskset-meta-<uuid>", "_kombu.binding.celery", "unacked_mutex"},
	"Rails": {
		"cache:views/products/show:<md5>/products/<n>-<unix>", "session:2::<sha256>",
		"cache:rack::attack:<n>:req/ip:<ip>", "cache:rack::attack:<n>:logins:<mail>",
	},
	"Sidekiq": {"stat:processed:<date>", "stat:failed:<date>", "queue:default", "queue:low", "stat:processed"},
	"Laravel": {"laravel_database_laravel_cache_:<token>", "laravel_database_laravel_cache_:<sha1>:timer", "laravel_database_laravel_cache_:tag:<name>:entries"},
	"Magento": {"zc:k:69d_BLOCK_<SHA1>_<n>", "zc:ti:69d_CAT_P_<n>", "zc:ti:69d_CAT_C_<n>", "zc:tags", "sess_<base36>"},
	"Spring Session": {
		"spring:session:sessions:<uuid>", "spring:session:sessions:expires:<uuid>", "spring:session:expirations:<unix>000",
		"spring:session:index:org.springframework.session.FindByIndexNameSessionRepository.PRINCIPAL_NAME_INDEX_NAME:<login>",
	},
	"WordPress": {
		"wp:posts:<n>", "wp:post_meta:<n>", "wp:terms:<n>", "wp:category_relationships:<n>", "wp:post-queries:wp_query-<md5>",
		"wp:userlogins:<login>", "wp:useremail:<mail>", "wp:options:alloptions",
	},
	"BullMQ":      {"bull:mail:<n>", "bull:mail:<n>:logs", "bull:mail:wait", "bull:mail:stalled-check"},
	"tokens":      {"short:<code>", "order:<ulid>:lines", "h:<hex8>", "at:<time>:count", "bin:<binary>", "etag:<base64>"},
	"people":      {"member:<login>:profile", "member:<login>:cart", "follow:<name>:<name>", "post:<slug>"},
	"underscores": {"acct_<name>_profile", "acct_<name>_cart_items", "basket_<n>", "basket_<n>_items", "player<n>:score"},
	"Rspamd":      {"RS_<n>", "BAYES_HAM_keys", "rr:<mail>", "RL<base36>"},
	"versions":    {"api:v1:<n>", "api:v2:<n>", "rl:{<ip6>}:1m", "rl:{<ip6>}:1h"},
}

// others were there while the grouping was written, so they may have shaped it.
var others = map[string]population{
	"Spring Cache":          {"products::<n>", "customers::<mail>", "search::SimpleKey [<name>,<n>]"},
	"Flask":                 {"flask_cache_view//items/<n>", "session:<uuid>", "LIMITS:LIMITER/<ip>/index/10/1/minute"},
	"RQ":                    {"rq:job:<uuid>", "rq:results:<uuid>", "rq:worker:<md5>", "rq:queue:default"},
	"asynq":                 {"asynq:{default}:t:<uuid>", "asynq:{default}:processed:<date>", "asynq:{default}:pending"},
	"Hangfire":              {"{hangfire}:job:<md5>", "{hangfire}:job:<md5>:state", "{hangfire}:job:<md5>:history", "{hangfire}:stats:succeeded:<date>"},
	"Drupal":                {"drupal:render:entity_view:node:<n>:full", "drupal:entity:values:node:<n>", "drupal:page:<url>:html", "drupal:cachetags:node:<n>"},
	"Mastodon":              {"feed:home:<n>", "feed:home:<n>:reblogs", "feed:list:<n>", "activity:logins:<n>", "cache:statuses/<n>"},
	"django-cacheops":       {"q:<md5>", "conj:shop_item:id=<n>", "conj:auth_user:username=<login>", "schemes:shop_item"},
	"rate-limiter-flexible": {"rlflx:<ip>", "login_fail_ip_per_day:<ip>", "login_fail_consecutive:<mail>_<ip>"},
	"oidc-provider":         {"oidc:Session:<nanoid>", "oidc:AccessToken:<base64url>", "oidc:grant:<base64url>", "oidc:userCode:<code>"},
	"ASP.NET":               {"Shop<uuid>", "{/app_<base36>}_Data", "{/app_<base36>}_Internal", "DataProtection-Keys"},
	"Channels and gorilla":  {"asgi:group:chat_<name>", "asgispecific.<md5>!", "session_<SHA1>"},
	"MediaWiki":             {"wiki:pcache:idhash:<n>-0!canonical", "wiki:MWSession:<base36>", "WANCache:wiki:page:<n>:<sha1>|#|v"},
}

// heldOut were written after the grouping was finished. Do not tune to them: add to tuned instead.
var heldOut = map[string]population{
	"Nextcloud":     {"<md5>/lockfiles/<md5>", "<md5>/imagePath-<name>-app.svg", "<md5>/Memcache_user_<login>"},
	"Sentry":        {"b:k:sentry.group:<md5>", "ts:4:<unix>:<n>", "rl:<md5>:<n>", "c:1:e:<md5>:<n>"},
	"GitLab":        {"session:gitlab:2::<sha256>", "session:lookup:user:gitlab:<n>", "cache:gitlab:exists?:<name>/<name>:<n>", "gitlab:exclusive_lease:project_<n>", "etag:/api/v4/projects/<n>/pipelines"},
	"Discourse":     {"default:user-last-seen:<n>", "default:l-rate-limit3::<n>:create_post", "__mb_backlog_n_/topic/<n>$|$default", "default:topic-view:<n>:<date>:<ip>"},
	"Kong":          {"ratelimit:<uuid>:<uuid>:<ip>:<unix>000:minute", "ratelimit:<uuid>:<uuid>:<ip>:<unix>000:hour", "sessions:session:<base64url>"},
	"Redisson":      {"redisson__timeout__set:{users_<n>}", "redisson_lock_queue:{order:<n>}", "lock:order:<n>"},
	"Moodle":        {"mdl_<md5>-core/string", "mdl_sess_<base36>", "mdl_sess_<base36>.lock"},
	"Shopware":      {"shop:product-detail-route-<md5>-<md5>", "shop:http-cache-<sha256>", "cart-<token>", "sf_s<base36>"},
	"Authelia":      {"authelia-session:<token>", "oauth2_proxy-<md5>", "_oauth2_proxy-<md5>.lock"},
	"Docker":        {"blobs::sha256:<sha256>", "repository::<name>/<name>::blobs", "repository::<name>/<name>::blobs::sha256:<sha256>"},
	"LangChain":     {"message_store:<uuid>", "doc:<name>:<md5>", "checkpoint:<uuid>:__empty__:<uuid>", "llmcache:<sha256>"},
	"Next.js":       {"nextjs:/blog/<slug>", "nextjs:__sharedTags__", "user:email:<mail>", "user:session:<uuid>", "@upstash/ratelimit:<ip>:<n>"},
	"a game server": {"player:{<n>}:inventory", "player:{<n>}:friends", "match:<ulid>", "leaderboard:eu:<date>", "presence.<login>"},
}
