#include "view/answer.h"

#include <math.h>
#include <stdio.h>

const char *answer_string(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

const char *answer_text(const json_t *object, const char *key)
{
    return answer_string(json_object_get(object, "text"), key);
}

double answer_number(const json_t *object, const char *key)
{
    const json_t *number = json_object_get(object, key);
    return json_is_null(number) ? INFINITY : json_number_value(number);
}

double answer_total(const json_t *object, const char *key)
{
    figure total_key;
    snprintf(total_key.text, sizeof total_key.text, "total_%s", key);
    return answer_number(object, json_object_get(object, total_key.text) ? total_key.text : key);
}

const json_t *answer_level(const json_t *object, const json_t *level)
{
    size_t k;
    json_t *own;
    json_array_foreach (json_object_get(object, "levels"), k, own)
        if (json_equal(json_object_get(own, "capacity_bytes"), json_object_get(level, "capacity_bytes")))
            return own;
    return NULL;
}

const json_t *answer_bound_of_all_passes(const json_t *level)
{
    const json_t *longest = json_object_get(level, "all_passes_lower_bound_bytes");
    return longest ? longest : json_object_get(level, "lower_bound_bytes");
}

bool answer_exceeds_one_nest(const json_t *answer)
{
    const json_t *nests = json_object_get(answer, "nests"), *only = json_array_get(nests, 0);
    bool exceeds = json_array_size(nests) > 1 || answer_number(only, "count") > 1;
    size_t l;
    json_t *level;
    json_array_foreach (json_object_get(json_object_get(answer, "program"), "levels"), l, level) {
        const json_t *own = answer_level(only, level);
        exceeds |= own && answer_number(level, "lower_bound_bytes") > answer_number(own, "lower_bound_bytes");
    }
    return exceeds;
}

figure answer_count(const json_t *count)
{
    figure f = {""};
    if (!json_is_integer(count)) {
        snprintf(f.text, sizeof f.text, "about %.4g", json_number_value(count));
        return f;
    }
    char digits[24], *end = f.text;
    const int length = snprintf(digits, sizeof digits, "%" JSON_INTEGER_FORMAT, json_integer_value(count));
    for (int d = 0; d < length; d++) {
        if (d > 0 && (length - d) % 3 == 0)
            *end++ = ',';
        *end++ = digits[d];
    }
    return f;
}

figure answer_bytes(const json_t *bytes)
{
    return answer_size(json_is_number(bytes) ? json_number_value(bytes) : INFINITY);
}

figure answer_size(double bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    if (isinf(bytes))
        return (figure){"over 8 EiB"};
    double amount = bytes;
    size_t unit = 0;
    for (; amount >= 1024 && unit + 1 < sizeof units / sizeof *units; unit++)
        amount /= 1024;
    const double last_digit = amount > 0 ? pow(10, floor(log10(amount)) - 3) : 1;
    const double rounded = floor(last_digit < 1 ? amount * round(1 / last_digit) : amount / last_digit);
    figure f;
    snprintf(f.text, sizeof f.text, "%.4g %s", rounded * last_digit, units[unit]);
    return f;
}

figure answer_metric(double amount, const char *unit)
{
    static const char *const prefixes[] = {"p", "n", "µ", "m", "", "k", "M", "G", "T", "P", "E"};
    enum { PLAIN = 4, LAST = sizeof prefixes / sizeof *prefixes - 1 };
    int prefix = PLAIN;
    for (; amount >= 999.5 && prefix < LAST; prefix++)
        amount /= 1000;
    for (; amount > 0 && amount < 0.9995 && prefix > 0; prefix--)
        amount *= 1000;
    figure f;
    snprintf(f.text, sizeof f.text, "%.3g %s%s", amount, prefixes[prefix], unit);
    return f;
}

figure answer_ratio(const json_t *above, const json_t *below)
{
    figure f = {"-"};
    if (json_is_number(above) && json_number_value(below) > 0)
        snprintf(f.text, sizeof f.text, "%.2f", json_number_value(above) / json_number_value(below));
    return f;
}
