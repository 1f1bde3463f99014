//! Takes an array and its shape, and gives the bytes of an NPY file.

use std::io::Write;

pub fn write_npy<T: npyz::AutoSerialize + bytemuck::Pod>(
    mut file: impl Write,
    shape: &[usize],
    values: &[T],
) -> std::io::Result<()> {
    file.write_all(&npy_header(&T::default_dtype(), shape))?;
    file.write_all(bytemuck::cast_slice(values))
}

/// What comes before the numbers in an NPY file.
pub fn npy_header(dtype: &npyz::DType, shape: &[usize]) -> Vec<u8> {
    let lengths: String = shape.iter().map(|length| format!("{length}, ")).collect();
    let text = format!("{{'descr': {}, 'fortran_order': False, 'shape': ({lengths}), }}", dtype.descr());
    let length = (text.len() + 11).next_multiple_of(64) - 10;
    [b"\x93NUMPY\x01\x00", &(length as u16).to_le_bytes()[..], format!("{text:0$}\n", length - 1).as_bytes()].concat()
}
