// The arithmetic half of a port, in plain C++, with the rules of port.h for NaN, signed zero and overflow.
// It has no branches, which would take the AMD compiler minutes. The port first declares isFnuz.
#pragma once

namespace tutti::port {

TUTTI_INLINE float toFloat(u32 bits) { return __builtin_bit_cast(float, bits); }
TUTTI_INLINE u32 fromFloat(float value) { return value != value ? ~u32{0} >> 1 : __builtin_bit_cast(u32, value); }
TUTTI_INLINE double toDouble(u64 bits) { return __builtin_bit_cast(double, bits); }
TUTTI_INLINE u64 fromDouble(double value) { return value != value ? ~u64{0} >> 1 : __builtin_bit_cast(u64, value); }

template <class Real>
TUTTI_INLINE Real minimum(Real a, Real b) {
  return ((a != a) | (b < a) | ((a == b) & (__builtin_signbit(b) != 0))) ? b : a;
}

template <class Real>
TUTTI_INLINE Real maximum(Real a, Real b) {
  return ((a != a) | (b > a) | ((a == b) & (__builtin_signbit(b) == 0))) ? b : a;
}

// A format narrower than float. A magnitude that rounds to a code above Ceiling becomes Ceiling.
// An FNUZ format has no infinity and no -0, whose code is its one NaN, and its bias is one more.
template <int ExponentBits, int FractionBits, u32 Ceiling, bool IsFnuz = false>
struct Narrow {
  static constexpr int Bias = (1 << (ExponentBits - 1)) - 1 + IsFnuz, Dropped = 23 - FractionBits;
  static constexpr u32 Sign = 1u << (ExponentBits + FractionBits), Nan = IsFnuz ? Sign : Sign - 1;

  static TUTTI_INLINE u32 encode(float value) {
    u32 bits = __builtin_bit_cast(u32, value), magnitude = bits & 0x7fffffff;
    u32 normal = (magnitude - ((127 - Bias) << 23) + (1u << (Dropped - 1)) - 1 + (magnitude >> Dropped & 1)) >> Dropped;
    // Adding a number whose last place is the least subnormal rounds to a count of those.
    constexpr u32 Anchor = (128 - Bias + Dropped) << 23;
    u32 subnormal = __builtin_bit_cast(u32, toFloat(magnitude) + toFloat(Anchor)) - Anchor;
    u32 code = Bias == 127 || magnitude >> 23 > 127 - Bias ? normal : subnormal;
    u32 sign = IsFnuz && code == 0 ? 0 : (bits >> 31) * Sign;
    code = sign | (code < Ceiling ? code : Ceiling);
    return value != value ? Nan : code;
  }

  // The format must have no infinity, or the code be finite.
  static TUTTI_INLINE float decode(u32 code) {
    u32 magnitude = code & (Sign - 1);
    float value = toFloat(code / Sign << 31 | magnitude << Dropped) * toFloat((254 - Bias) << 23);
    return (IsFnuz ? code : magnitude) == Nan ? __builtin_nanf("") : value;
  }

  static TUTTI_INLINE u32 encodeTwo(float a, float b) {
    return encode(a) | encode(b) << (1 + ExponentBits + FractionBits);
  }
};

#ifdef __AMDGCN__
TUTTI_INLINE float halfToFloat(u16 bits) { return __builtin_bit_cast(_Float16, bits); }

TUTTI_INLINE u32 toHalves(float a, float b) {
  auto encode = [](float value) -> u32 {
    // Without this, the multiplication that gave the value may be fused with the conversion, and round only once.
    asm("" : "+v"(value));
    u16 code = __builtin_bit_cast(u16, static_cast<_Float16>(value));
    return value != value ? 0x7fff : code;
  };
  return encode(a) | encode(b) << 16;
}
#else
using HalfFormat = Narrow<5, 10, 0x7c00>;

TUTTI_INLINE float halfToFloat(u16 bits) {
  if ((bits & 0x7c00) != 0x7c00) return HalfFormat::decode(bits);
  return toFloat(u32{bits} >> 15 << 31 | 0x7f800000 | (bits & 0x3ff) << 13);
}

TUTTI_INLINE u32 toHalves(float a, float b) { return HalfFormat::encodeTwo(a, b); }
#endif

TUTTI_INLINE u32 toBfloats(float a, float b) { return Narrow<8, 7, 0x7f80>::encodeTwo(a, b); }

using E4m3Format = Narrow<4, 3, 0x7e>;
using E5m2Format = Narrow<5, 2, 0x7b>;
using E4m3FnuzFormat = Narrow<4, 3, 0x7f, true>;
using E5m2FnuzFormat = Narrow<5, 2, 0x7f, true>;

TUTTI_INLINE float e4m3ToFloat(u8 bits) { return isFnuz() ? E4m3FnuzFormat::decode(bits) : E4m3Format::decode(bits); }
TUTTI_INLINE float e5m2ToFloat(u8 bits) { return isFnuz() ? E5m2FnuzFormat::decode(bits) : halfToFloat(bits << 8); }

TUTTI_INLINE u32 toE4m3s(float a, float b) {
  return isFnuz() ? E4m3FnuzFormat::encodeTwo(a, b) : E4m3Format::encodeTwo(a, b);
}

TUTTI_INLINE u32 toE5m2s(float a, float b) {
  return isFnuz() ? E5m2FnuzFormat::encodeTwo(a, b) : E5m2Format::encodeTwo(a, b);
}

}  // namespace tutti::port
