/* The first bytes that anybody can send to the router. OpenSSL reads them too, and where both find
 * a server name, it must be the same. */
#include "contract/router_name.h"
#include "fuzz/fuzz.h"
#include "kube/dns_name.h"
#include "router/client_hello.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <string.h>

static int note_name(SSL *tls, int *alert UNUSED, void *name)
{
    const char *given = SSL_get_servername(tls, TLSEXT_NAMETYPE_host_name);

    *(const char **)name = text_lower(given ? given : "");
    return SSL_TLSEXT_ERR_ALERT_FATAL;
}

/* NULL if it gives up before it has the name. */
static const char *name_for_openssl(struct span bytes)
{
    static SSL_CTX *context;
    const char *name = NULL;

    if (!context) {
        context = SSL_CTX_new(TLS_server_method());
        SSL_CTX_set_tlsext_servername_callback(context, note_name);
    }
    SSL_CTX_set_tlsext_servername_arg(context, (void *)&name);

    SSL *tls = SSL_new(context);
    SSL_set_bio(tls, BIO_new_mem_buf(bytes.start, (int)bytes.len), BIO_new(BIO_s_null()));
    SSL_accept(tls);
    SSL_free(tls);
    ERR_clear_error();
    return name;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len)
{
    SCRATCH;
    const struct span whole = {(const char *)bytes, len};
    const char *name = NULL, *early_name = NULL;
    enum client_hello_result result = client_hello_read(whole, &name);
    enum client_hello_result early = client_hello_read(
        (struct span){whole.start, len ? bytes[len - 1] * len / 256 : 0}, &early_name);

    REQUIRE(result != CLIENT_HELLO_INCOMPLETE || len < CLIENT_HELLO_MAX_BYTES);
    /* How the bytes are split on their way changes nothing. */
    REQUIRE(early == CLIENT_HELLO_INCOMPLETE || (early == result && text_eq(early_name, name)));
    if (result != CLIENT_HELLO_COMPLETE)
        return 0;
    REQUIRE(!*name || is_dns_subdomain(name));

    const char *theirs = name_for_openssl(whole);
    const char *namespace = router_name_namespace(name, "k8s.test");
    REQUIRE(!theirs || text_eq(theirs, name));
    REQUIRE(!namespace || text_eq(name, scratch_printf("%s.k8s.test", namespace)));
    return 0;
}
