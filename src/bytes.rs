//! The integers and strings that stored formats are made of. Reading past the end gives `None`.

pub fn put_varint(out: &mut Vec<u8>, value: impl Into<u64>) {
    let mut value = value.into();
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

pub fn put_size(out: &mut Vec<u8>, size: usize) {
    put_varint(out, size as u64);
}

pub fn put_string(out: &mut Vec<u8>, string: &[u8]) {
    put_size(out, string.len());
    out.extend_from_slice(string);
}

/// Half a byte that says that the rest of the number follows.
const LARGE: u64 = 15;

/// Two numbers, in one byte if both are small.
pub fn put_pair(out: &mut Vec<u8>, pair: [u64; 2]) {
    out.push((pair[0].min(LARGE) << 4 | pair[1].min(LARGE)) as u8);
    pair.iter().filter_map(|number| number.checked_sub(LARGE)).for_each(|rest| put_varint(out, rest));
}

/// Writes `string` as the length that it shares with `base`, then the rest.
pub fn put_difference(out: &mut Vec<u8>, base: &[u8], string: &[u8]) {
    let shared = base.iter().zip(string).take_while(|(a, b)| a == b).count();
    put_pair(out, [shared as u64, (string.len() - shared) as u64]);
    out.extend_from_slice(&string[shared..]);
}

/// The unread rest of some bytes.
#[derive(Clone, Copy)]
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    #[inline(always)]
    pub fn take(&mut self, len: usize) -> Option<&'a [u8]> {
        self.0.split_off(..len)
    }

    #[inline(always)]
    pub fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    #[inline(always)]
    pub fn varint(&mut self) -> Option<u64> {
        let first = self.byte()?;
        if first < 0x80 {
            return Some(first.into());
        }
        let mut value = u64::from(first & 0x7f);
        for shift in (7..64).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    }

    #[inline(always)]
    pub fn u32(&mut self) -> Option<u32> {
        self.varint()?.try_into().ok()
    }

    #[inline(always)]
    pub fn size(&mut self) -> Option<usize> {
        self.varint()?.try_into().ok()
    }

    #[inline(always)]
    pub fn string(&mut self) -> Option<&'a [u8]> {
        let len = self.size()?;
        self.take(len)
    }

    #[inline(always)]
    pub fn pair(&mut self) -> Option<[u64; 2]> {
        let both = u64::from(self.byte()?);
        let mut whole = |half| if half < LARGE { Some(half) } else { self.varint()?.checked_add(LARGE) };
        Some([whole(both >> 4)?, whole(both & LARGE)?])
    }

    /// Reads what `put_difference` wrote: the length that is shared, and the rest.
    #[inline(always)]
    pub fn difference(&mut self) -> Option<(usize, &'a [u8])> {
        let [shared, len] = self.pair()?;
        Some((shared.try_into().ok()?, self.take(len.try_into().ok()?)?))
    }
}

/// The numbers of the bits that are set, rising.
#[inline(always)]
pub fn set_bits(word: impl Into<u64>) -> impl Iterator<Item = usize> + Clone {
    let mut word = word.into();
    std::iter::from_fn(move || {
        let bit = (word != 0).then(|| word.trailing_zeros() as usize);
        word &= word.wrapping_sub(1);
        bit
    })
}
