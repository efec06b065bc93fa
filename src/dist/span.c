#include "dist/span.h"

#include "base/integer.h"

#include <assert.h>

static span span_of(int64_t first, int64_t step, int64_t count)
{
    return (span){first, count > 1 ? step : 1, max64(count, 0)};
}

span span_part(span s, int64_t parts, int64_t part, bool cyclic)
{
    const int64_t least = s.count / parts, longer = s.count % parts, count = least + (part < longer);
    return cyclic ? span_of(s.first + part * s.step, s.step * parts, count)
                  : span_of(s.first + (least * part + min64(part, longer)) * s.step, s.step, count);
}

int64_t span_block_of(span s, int64_t parts, int64_t place)
{
    const int64_t least = s.count / parts, longer = s.count % parts, at = place - s.first;
    return at < longer * (least + 1) ? at / (least + 1) : (at - longer) / least;
}

span span_intersect(span s, span t)
{
    const span wide = s.step < t.step ? t : s, narrow = s.step < t.step ? s : t;
    const int64_t low = max64(s.first, t.first), high = min64(span_last(s), span_last(t));
    if (wide.step == 1)
        return span_of(low, 1, high - low + 1);
    const int64_t period = narrow.step / gcd64(wide.step, narrow.step), step = saturating_mul(wide.step, period);
    int64_t at = wide.first + ceil_div(low - wide.first, wide.step) * wide.step;
    for (int64_t tried = 0; tried < period && at <= high; tried++, at += wide.step)
        if ((at - narrow.first) % narrow.step == 0)
            return span_of(at, step, (high - at) / step + 1);
    return span_of(low, 1, 0);
}

span span_preimage(span image, int64_t factor, int64_t offset, span among)
{
    assert(factor != 0);
    if (among.count == 0)
        return among;
    const int64_t least = factor * (factor > 0 ? among.first : span_last(among)) + offset;
    const span hit = span_intersect(image, span_of(least, abs64(factor) * among.step, among.count));
    const int64_t first = hit.count ? ((factor > 0 ? hit.first : span_last(hit)) - offset) / factor : 0;
    return span_of(first, hit.step / abs64(factor), hit.count);
}

int64_t box_volume(int rank, const span *box)
{
    int64_t volume = 1;
    for (int axis = 0; axis < rank; axis++)
        volume = saturating_mul(volume, box[axis].count);
    return volume;
}

bool box_intersect(int rank, const span *x, const span *y, span *both)
{
    for (int axis = 0; axis < rank; axis++) {
        both[axis] = span_intersect(x[axis], y[axis]);
        if (both[axis].count == 0)
            return false;
    }
    return true;
}

bool box_contains(int rank, const span *outer, const span *inner)
{
    for (int axis = 0; axis < rank; axis++) {
        const span o = outer[axis], i = inner[axis];
        if (i.count == 0 || i.first < o.first || span_last(i) > span_last(o) || i.step % o.step ||
            (i.first - o.first) % o.step)
            return false;
    }
    return true;
}

bool box_equal(int rank, const span *x, const span *y)
{
    for (int axis = 0; axis < rank; axis++)
        if (x[axis].first != y[axis].first || x[axis].step != y[axis].step || x[axis].count != y[axis].count)
            return false;
    return true;
}
