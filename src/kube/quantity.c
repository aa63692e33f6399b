#include "kube/quantity.h"

#include "base/json.h"
#include "base/text.h"

#include <ctype.h>
#include <string.h>

#define LARGEST ((__int128)1000000000000000000 * 1000000000000000000)

static const char *const decimal_suffixes[] = {"n", "u", "m", "", "k", "M", "G", "T", "P", "E"};
static const char *const binary_suffixes[] = {"", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"};

static __int128 times(__int128 value, int factor)
{
    return value > LARGEST / factor ? LARGEST : value * factor;
}

/* Scales `quantity` or `exponent` by the suffix. */
static bool apply_suffix(const char *suffix, struct quantity *quantity, int64_t *exponent)
{
    int64_t power;

    for (size_t i = 0; i < COUNT(decimal_suffixes); i++) {
        if (text_eq(suffix, decimal_suffixes[i])) {
            *exponent += 3 * (int64_t)i - 9;
            return true;
        }
    }
    for (size_t i = 1; i < COUNT(binary_suffixes); i++) {
        if (text_eq(suffix, binary_suffixes[i])) {
            quantity->style = QUANTITY_BINARY;
            for (size_t step = 0; step < i; step++)
                quantity->nanos = times(quantity->nanos, 1024);
            return true;
        }
    }
    if (tolower((unsigned char)*suffix) != 'e' ||
        !text_to_int(suffix + 1 + (suffix[1] == '+'), &power) || power != (int32_t)power)
        return false;
    quantity->style = QUANTITY_EXPONENT;
    *exponent += power;
    return true;
}

bool quantity_parse(const char *text, struct quantity *quantity)
{
    bool negative = *text == '-', fraction = false, any_digit = false;
    int64_t exponent = 9;

    *quantity = (struct quantity){0};
    for (text += negative || *text == '+';; text++) {
        if (*text == '.' && !fraction) {
            fraction = true;
        } else if (!isdigit((unsigned char)*text)) {
            break;
        } else if (quantity->nanos < LARGEST / 10) {
            quantity->nanos = quantity->nanos * 10 + (*text - '0');
            exponent -= fraction;
            any_digit = true;
        } else {
            exponent += !fraction;
        }
    }
    if (!any_digit || !apply_suffix(text, quantity, &exponent))
        return false;
    for (; exponent > 0 && quantity->nanos && quantity->nanos < LARGEST; exponent--)
        quantity->nanos = times(quantity->nanos, 10);
    for (; exponent < 0 && quantity->nanos > 1; exponent++)
        quantity->nanos = (quantity->nanos + 9) / 10;
    if (negative)
        quantity->nanos = -quantity->nanos;
    return true;
}

bool quantity_equal(const char *a, const char *b)
{
    struct quantity first, second;

    return quantity_parse(a, &first) && quantity_parse(b, &second) && first.nanos == second.nanos;
}

bool quantity_exceeds(const char *a, const char *b)
{
    struct quantity first, second;

    return (quantity_parse(a, &first) ? first.nanos : 0) >
           (quantity_parse(b, &second) ? second.nanos : 0);
}

static const char *digits(__int128 value)
{
    char text[48], *at = text + sizeof text;

    for (__int128 left = value < 0 ? -value : value; left; left /= 10)
        *--at = (char)('0' + left % 10);
    if (value < 0)
        *--at = '-';
    return scratch_strndup(at, text + sizeof text - at);
}

const char *quantity_format(struct quantity quantity)
{
    __int128 value = quantity.nanos, units = value / QUANTITY_UNIT;
    size_t step = 0;

    if (!value)
        return "0";
    if (quantity.style == QUANTITY_BINARY && value % QUANTITY_UNIT == 0 &&
        (units >= 1024 || units <= -1024)) {
        for (; units % 1024 == 0 && step + 1 < COUNT(binary_suffixes); step++)
            units /= 1024;
        return scratch_printf("%s%s", digits(units), binary_suffixes[step]);
    }
    for (; value % 1000 == 0 && step + 1 < COUNT(decimal_suffixes); step++)
        value /= 1000;
    if (quantity.style == QUANTITY_EXPONENT && *decimal_suffixes[step])
        return scratch_printf("%se%d", digits(value), 3 * (int)step - 9);
    return scratch_printf("%s%s", digits(value), decimal_suffixes[step]);
}

int64_t quantity_millis(const char *text)
{
    const __int128 per_milli = QUANTITY_UNIT / 1000, cap = INT64_MAX;
    struct quantity quantity;

    if (!quantity_parse(text, &quantity))
        return 0;

    __int128 millis = quantity.nanos / per_milli + (quantity.nanos % per_milli > 0);
    return (int64_t)(millis > cap ? cap : millis < -cap ? -cap : millis);
}

const char *quantity_from_millis(int64_t millis, enum quantity_style style)
{
    return quantity_format((struct quantity){(__int128)millis * (QUANTITY_UNIT / 1000), style});
}

const char *quantity_from_units(int64_t units, enum quantity_style style)
{
    return quantity_format((struct quantity){(__int128)units * QUANTITY_UNIT, style});
}

const char *quantity_text(const json_t *value)
{
    return json_is_string(value) ? json_string_value(value) : js_dump(value);
}

bool quantity_is_size(const char *text, const char *least)
{
    int64_t millis = quantity_millis(text);

    return !millis || (millis >= quantity_millis(least) && !strchr("mun", text[strlen(text) - 1]));
}
