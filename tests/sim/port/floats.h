// The arithmetic half of the port, with a GPU's rules for NaN, signed zero and overflow.
#pragma once

namespace tutti::port {

inline float toFloat(u32 bits) { return __builtin_bit_cast(float, bits); }
inline u32 fromFloat(float value) { return value != value ? ~u32{0} >> 1 : __builtin_bit_cast(u32, value); }
inline double toDouble(u64 bits) { return __builtin_bit_cast(double, bits); }
inline u64 fromDouble(double value) { return value != value ? ~u64{0} >> 1 : __builtin_bit_cast(u64, value); }

template <class Real>
Real minimum(Real a, Real b) {
  return a != a || b < a || (a == b && __builtin_signbit(b)) ? b : a;
}

template <class Real>
Real maximum(Real a, Real b) {
  return a != a || b > a || (a == b && !__builtin_signbit(b)) ? b : a;
}

// A format narrower than float. A magnitude that rounds to a code above Ceiling becomes Ceiling.
template <int ExponentBits, int FractionBits, u32 Ceiling>
struct Narrow {
  static constexpr int Bias = (1 << (ExponentBits - 1)) - 1, Dropped = 23 - FractionBits;
  static constexpr u32 Sign = 1u << (ExponentBits + FractionBits);

  static u32 encode(float value) {
    if (value != value) return Sign - 1;
    u32 bits = __builtin_bit_cast(u32, value), magnitude = bits & 0x7fffffff, code;
    if (magnitude >> 23 > 127 - Bias || Bias == 127) {
      magnitude -= (127 - Bias) << 23;
      code = (magnitude + (1u << (Dropped - 1)) - 1 + (magnitude >> Dropped & 1)) >> Dropped;
    } else {
      // Adding a number whose last place is the least subnormal rounds to a count of those.
      constexpr u32 Anchor = (128 - Bias + Dropped) << 23;
      code = __builtin_bit_cast(u32, toFloat(magnitude) + toFloat(Anchor)) - Anchor;
    }
    return (bits >> 31 ? Sign : 0) | (code < Ceiling ? code : Ceiling);
  }

  static float decodeFinite(u32 code) {
    u32 magnitude = code & (Sign - 1);
    float value = magnitude >> FractionBits != 0 ? toFloat((magnitude << Dropped) + ((127 - Bias) << 23))
                                                 : magnitude * toFloat((128 - Bias - FractionBits) << 23);
    return code & Sign ? -value : value;
  }

  static u32 encodeTwo(float a, float b) { return encode(a) | encode(b) << (1 + ExponentBits + FractionBits); }
};

using HalfFormat = Narrow<5, 10, 0x7c00>;
using E4m3Format = Narrow<4, 3, 0x7e>;

inline float halfToFloat(u16 bits) {
  if ((bits & 0x7c00) != 0x7c00) return HalfFormat::decodeFinite(bits);
  return toFloat(u32{bits} >> 15 << 31 | 0x7f800000 | (bits & 0x3ff) << 13);
}

inline float e4m3ToFloat(u8 bits) {
  return (bits & 0x7f) == 0x7f ? toFloat(~u32{0} >> 1) : E4m3Format::decodeFinite(bits);
}

inline u32 toHalves(float a, float b) { return HalfFormat::encodeTwo(a, b); }
inline u32 toBfloats(float a, float b) { return Narrow<8, 7, 0x7f80>::encodeTwo(a, b); }
inline u32 toE4m3s(float a, float b) { return E4m3Format::encodeTwo(a, b); }
inline u32 toE5m2s(float a, float b) { return Narrow<5, 2, 0x7b>::encodeTwo(a, b); }

}  // namespace tutti::port
