#include "store/clone.h"

#include "base/digest.h"
#include "base/text.h"
#include "kube/well_known.h"
#include "net/grpc.h"

#include <string.h>

static const char magic[] = "k8s"; /* with its NUL */

/* The object inside a stored value, or NULL. */
static void *unwrap(bytes_t value, const ProtobufCMessageDescriptor *type,
                    Snapshot__Envelope **envelope)
{
    if (value.len < sizeof magic || memcmp(value.data, magic, sizeof magic) != 0)
        return NULL;
    *envelope = grpc_unpack(&snapshot__envelope__descriptor, value.data + sizeof magic,
                            value.len - sizeof magic);
    return *envelope ? grpc_unpack(type, (*envelope)->object.data, (*envelope)->object.len) : NULL;
}

static bytes_t wrap(Snapshot__Envelope *envelope, const ProtobufCMessage *object)
{
    AUTO_BUF struct buf inner = {0}, outer = {0};

    grpc_pack(object, &inner);
    envelope->object = (bytes_t){inner.len, (uint8_t *)inner.data};
    buf_add(&outer, magic, sizeof magic);
    grpc_pack(&envelope->base, &outer);
    return (bytes_t){outer.len, (uint8_t *)buf_scratch(&outer)};
}

/* Every kind has its metadata where a namespace has. */
const char *clone_stored_uid(bytes_t value)
{
    Snapshot__Envelope *envelope;
    const Snapshot__Namespace *found = unwrap(value, &snapshot__namespace__descriptor, &envelope);

    return found && found->metadata ? found->metadata->uid : "";
}

bool clone_is_lost_claim(bytes_t value)
{
    Snapshot__Envelope *envelope;
    const Snapshot__Claim *claim = unwrap(value, &snapshot__claim__descriptor, &envelope);

    return claim && claim->status && text_eq(claim->status->phase, "Lost");
}

void clone_learn(struct clone *clone, const Etcd__KeyValue *kv)
{
    clone->needs_own_key |= kv->value.len >= strlen(OWN_KEY_PREFIX) &&
                            memcmp(kv->value.data, OWN_KEY_PREFIX, strlen(OWN_KEY_PREFIX)) == 0;
    if (bytes_compare(kv->key, bytes_of("namespaces/kube-system")))
        return;

    const char *uid = clone_stored_uid(kv->value);
    if (strlen(uid) == UID_LEN) {
        memcpy(clone->old_uid, uid, UID_LEN);
        memcpy(clone->new_uid, random_uuid(), UID_LEN + 1);
    }
}

/* The two are of one length, so this suits any encoding, and owner references follow. */
static void replace_uid(const struct clone *clone, bytes_t value)
{
    uint8_t *at = value.data;

    while (at && (at = memmem(at, value.len - (at - value.data), clone->old_uid, UID_LEN))) {
        memcpy(at, clone->new_uid, UID_LEN);
        at += UID_LEN;
    }
}

/* The token would open the original, and not the clone. Its controller mints another. */
static void clear_token(Etcd__KeyValue *kv)
{
    Snapshot__Envelope *envelope;
    Snapshot__Secret *secret = unwrap(kv->value, &snapshot__secret__descriptor, &envelope);
    size_t kept = 0;

    if (!secret || !text_eq(secret->type, TOKEN_SECRET_TYPE))
        return;
    for (size_t i = 0; i < secret->n_data; i++)
        if (!text_among(secret->data[i]->key, "token ca.crt"))
            secret->data[kept++] = secret->data[i];
    secret->n_data = kept;
    kv->value = wrap(envelope, &secret->base);
}

/* It has never run in the clone. Left as it is, it would count as lost, and be deleted. */
static void reset_pod(Etcd__KeyValue *kv)
{
    static const char chosen_node[] =
        "\"f:nodeName\""; /* in managedFields; a binding leaves none */
    Snapshot__Envelope *envelope;
    Snapshot__Pod *pod = unwrap(kv->value, &snapshot__pod__descriptor, &envelope);

    if (!pod || !pod->spec || !pod->status || text_among(pod->status->phase, "Succeeded Failed"))
        return;
    if (!memmem(kv->value.data, kv->value.len, chosen_node, strlen(chosen_node)))
        pod->spec->node_name = "";
    pod->status->phase = "Pending";
    pod->status->base.n_unknown_fields = 0;
    kv->value = wrap(envelope, &pod->base);
}

/* Both are published again. The API server would add to the second, and so keep trusting the
 * original's authorities. */
static bool holds_authorities(const char *key)
{
    return (text_starts(key, "configmaps/") && text_ends(key, "/kube-root-ca.crt")) ||
           text_eq(key, "configmaps/kube-system/extension-apiserver-authentication");
}

bool clone_adapt(const struct clone *clone, Etcd__KeyValue *kv)
{
    const char *key = (const char *)bytes_copy(kv->key).data;

    replace_uid(clone, kv->value);
    if (text_starts(key, "secrets/"))
        clear_token(kv);
    if (text_starts(key, "pods/"))
        reset_pod(kv);
    return !holds_authorities(key);
}
