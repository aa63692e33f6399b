#include "admin/join_info.h"

#include "base/clock.h"
#include "base/digest.h"
#include "base/yaml.h"
#include "contract/joining.h"
#include "kube/well_known.h"
#include "net/certificate.h"

#include <string.h>

bool join_info_read(struct session *session, struct join_info *info, struct err *err)
{
    json_t *settings, *cluster_info;
    struct yaml_tree tree = {0};

    if (!session_find(session, &RES_CONFIG_MAPS, JOIN_NAMESPACE, JOIN_SETTINGS, &settings, err) ||
        !session_find(session, &RES_CONFIG_MAPS, JOIN_NAMESPACE, JOIN_CLUSTER_INFO, &cluster_info,
                      err))
        return false;

    const char *text = js_str(cluster_info, "data.kubeconfig");
    if (!settings || !yaml_parse(&tree, text, strlen(text), err) || !js_len(tree.root, "clusters"))
        return err_set(err, ERR_INVALID,
                       "this cluster takes no nodes; serve a tenant with --private-nodes and an "
                       "--advertise-address that they can reach");

    const json_t *cluster = js_get(json_array_get(js_get(tree.root, "clusters"), 0), "cluster");
    *info = (struct join_info){js_str(cluster, "server"),
                               text_unbase64(js_str(cluster, "certificate-authority-data"), NULL),
                               .settings = js_get(settings, "data")};

    AUTO_IDENTITY struct identity authority = identity_parse(info->ca_pem, NULL);
    info->ca_hash = authority.cert ? certificate_key_hash(authority.cert) : NULL;
    return info->ca_hash ||
           err_set(err, ERR_INVALID, "the ConfigMap " JOIN_CLUSTER_INFO " holds no certificate");
}

static const char *random_word(size_t len)
{
    static const char letters[] = "abcdefghijklmnopqrstuvwxyz0123456789";
    char *word = scratch_alloc(len + 1);

    for (size_t i = 0; i < len; i++)
        word[i] = letters[random_below(strlen(letters))];
    return word;
}

const char *join_token_create(struct session *session, int64_t ttl, struct err *err)
{
    const char *id = random_word(6), *key = random_word(16);
    json_t *secret = obj_new(&RES_SECRETS, KUBE_SYSTEM, scratch_printf(JOIN_TOKEN_PREFIX "%s", id));

    js_set_str(secret, "type", JOIN_TOKEN_TYPE);
    js_set(secret, "stringData",
           json_pack("{ss ss ss ss ss ss}", "token-id", id, "token-secret", key, "expiration",
                     clock_format(clock_now() + ttl), "auth-extra-groups", JOIN_GROUP,
                     "usage-bootstrap-authentication", "true", "usage-bootstrap-signing", "true"));
    return session_create(session, &RES_SECRETS, secret, err) ? scratch_printf("%s.%s", id, key)
                                                              : NULL;
}
