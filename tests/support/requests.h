/* An authority, and requests for it to sign. All in scratch memory. */
#pragma once

void make_authority(const char **ca_pem, const char **key_pem);
/* In base 64. It also asks to be an authority. `alternatives` is as "DNS:a,IP:10.0.0.1", or NULL.
 */
const char *make_request(const char *group, const char *name, const char *alternatives);
