// The element types. Each widens the bits of a pack to accumulators, and narrows them back.
#pragma once

#include "layout.h"

namespace tutti {

template <class Stored, class Wide>
struct Integer {
  using Accumulator = Wide;  // unsigned, so that sums and products wrap
  static constexpr int Bytes = sizeof(Stored);
  static constexpr bool IsInteger = true;

  static TUTTI_INLINE Wide fromScale(u64 scale) { return scale; }
  static TUTTI_INLINE Wide minimum(Wide a, Wide b) { return static_cast<Stored>(b) < static_cast<Stored>(a) ? b : a; }
  static TUTTI_INLINE Wide maximum(Wide a, Wide b) { return static_cast<Stored>(a) < static_cast<Stored>(b) ? b : a; }
  static TUTTI_INLINE Wide divide(Wide a, int divisor) { return static_cast<Stored>(a) / divisor; }

  static TUTTI_INLINE Wide widen(const u32* words, int i) {
    if constexpr (Bytes == 8) return words[2 * i] | u64{words[2 * i + 1]} << 32;
    return words[i * Bytes / 4] >> (i * Bytes % 4 * 8);
  }

  static TUTTI_INLINE u32 narrow(const Wide* all, int word) {
    if constexpr (Bytes == 8) return all[word / 2] >> (word % 2 * 32);
    if constexpr (Bytes == 4) return all[word];
    const Wide* four = all + 4 * word;
    return (four[0] & 0xff) | (four[1] & 0xff) << 8 | (four[2] & 0xff) << 16 | four[3] << 24;
  }
};

template <class Wide, int Size>
struct Floating {
  using Accumulator = Wide;
  static constexpr int Bytes = Size;
  static constexpr bool IsInteger = false;

  static TUTTI_INLINE Wide minimum(Wide a, Wide b) { return port::minimum(a, b); }
  static TUTTI_INLINE Wide maximum(Wide a, Wide b) { return port::maximum(a, b); }

  static TUTTI_INLINE Wide fromScale(u64 scale) {
    if constexpr (Size == 8) return port::toDouble(scale);
    return port::toFloat(scale);
  }
};

struct Double : Floating<double, 8> {
  static TUTTI_INLINE double widen(const u32* words, int i) {
    return port::toDouble(words[2 * i] | u64{words[2 * i + 1]} << 32);
  }
  static TUTTI_INLINE u32 narrow(const double* all, int word) {
    return port::fromDouble(all[word / 2]) >> (word % 2 * 32);
  }
};

struct Single : Floating<float, 4> {
  static TUTTI_INLINE float widen(const u32* words, int i) { return port::toFloat(words[i]); }
  static TUTTI_INLINE u32 narrow(const float* all, int word) { return port::fromFloat(all[word]); }
};

struct Half : Floating<float, 2> {
  static TUTTI_INLINE float widen(const u32* words, int i) { return port::halfToFloat(words[i / 2] >> (i % 2 * 16)); }
  static TUTTI_INLINE u32 narrow(const float* all, int word) {
    return port::toHalves(all[2 * word], all[2 * word + 1]);
  }
};

struct Bfloat : Floating<float, 2> {
  static TUTTI_INLINE float widen(const u32* words, int i) {
    return port::toFloat(i % 2 ? words[i / 2] & 0xffff0000 : words[i / 2] << 16);
  }
  static TUTTI_INLINE u32 narrow(const float* all, int word) {
    return port::toBfloats(all[2 * word], all[2 * word + 1]);
  }
};

template <bool IsE4m3>
struct Quarter : Floating<float, 1> {
  static TUTTI_INLINE float widen(const u32* words, int i) {
    u8 bits = words[i / 4] >> (i % 4 * 8);
    return IsE4m3 ? port::e4m3ToFloat(bits) : port::e5m2ToFloat(bits);
  }
  static TUTTI_INLINE u32 two(const float* at) {
    return IsE4m3 ? port::toE4m3s(at[0], at[1]) : port::toE5m2s(at[0], at[1]);
  }
  static TUTTI_INLINE u32 narrow(const float* all, int word) {
    return two(all + 4 * word) | two(all + 4 * word + 2) << 16;
  }
};

// Calls visit with a value of the class that implements the type.
template <class Visitor>
TUTTI_INLINE auto withElement(Type type, Visitor visit) {
  // clang-format off
  switch (type) {
    case Int8: return visit(Integer<int8_t, u32>{});
    case Uint8: return visit(Integer<u8, u32>{});
    case Int32: return visit(Integer<int32_t, u32>{});
    case Uint32: return visit(Integer<u32, u32>{});
    case Int64: return visit(Integer<int64_t, u64>{});
    case Uint64: return visit(Integer<u64, u64>{});
    case Float16: return visit(Half{});
    case Float32: return visit(Single{});
    case Float64: return visit(Double{});
    case Bfloat16: return visit(Bfloat{});
    case E4m3: return visit(Quarter<true>{});
    default: return visit(Quarter<false>{});
  }
  // clang-format on
}

// The sums that training uses get code of their own: this calls visit for those, as withElement does,
// and otherwise the fallback.
template <class Visitor, class Fallback>
TUTTI_INLINE auto withCommonSum(Type type, Fold fold, Visitor visit, Fallback fallback) {
  if (fold == Sum && type == Float32) return visit(Single{});
  if (fold == Sum && type == Bfloat16) return visit(Bfloat{});
  if (fold == Sum && type == Float16) return visit(Half{});
  return fallback();
}

// A scale is a factor in the type's accumulator. This one changes nothing.
TUTTI_INLINE u64 unitScale(Type type) { return type < Float16 ? 1 : type == Float64 ? 0x3ff0000000000000 : 0x3f800000; }

// The scale that equals the element at an address.
TUTTI_OUTLINE u64 scaleAt(Type type, const u8* element) {
  return withElement(type, [element](auto kind) -> u64 {
    using Element = decltype(kind);
    u64 bits = 0;
    for (int i = 0; i < Element::Bytes; i++) bits |= u64{element[i]} << 8 * i;
    if constexpr (Element::IsInteger || Element::Bytes >= 4) {
      return bits;
    } else {
      u32 word = bits;
      return port::fromFloat(Element::widen(&word, 0));
    }
  });
}

// The running result for one pack. With OnlySum, the other operators' code is left out.
template <class Element, int Words, bool OnlySum>
struct Accumulators {
  using Wide = typename Element::Accumulator;
  static constexpr int Count = 4 * Words / Element::Bytes;
  Fold fold;
  Wide all[Count];

  // Starts from a value that changes no result: for a sum that is -0, and for Min and Max any source.
  TUTTI_INLINE Accumulators(Fold fold, const Pack<Words>& source) : fold(OnlySum ? Sum : fold) {
    each([&](int i) {
      all[i] = this->fold == Sum ? -Wide{0} : this->fold == Prod ? Wide{1} : Element::widen(source.word, i);
    });
  }

  TUTTI_INLINE void add(const Pack<Words>& pack, bool isScaled, const u64* scale) {
    Wide next[Count];
    each([&](int i) { next[i] = Element::widen(pack.word, i); });
    if (isScaled) {
      Wide factor = Element::fromScale(*scale);
      each([&](int i) { next[i] *= factor; });
    }
    if (fold == Sum) {
      each([&](int i) { all[i] += next[i]; });
    } else if (fold == Prod) {
      each([&](int i) { all[i] *= next[i]; });
    } else if (fold == Max) {
      each([&](int i) { all[i] = Element::maximum(all[i], next[i]); });
    } else {
      each([&](int i) { all[i] = Element::minimum(all[i], next[i]); });
    }
  }

  TUTTI_INLINE Pack<Words> finish(int divisor) {
    if constexpr (Element::IsInteger) {
      if (divisor != 0) each([&](int i) { all[i] = Element::divide(all[i], divisor); });
    }
    Pack<Words> pack;
    TUTTI_UNROLL
    for (int word = 0; word < Words; word++) pack.word[word] = Element::narrow(all, word);
    return pack;
  }

  template <class Body>
  static TUTTI_INLINE void each(Body body) {
    TUTTI_UNROLL
    for (int i = 0; i < Count; i++) body(i);
  }
};

}  // namespace tutti
