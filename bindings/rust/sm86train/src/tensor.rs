use crate::error::check;
use crate::{sys, DType, Device, Element, Error, Result};
use std::mem::size_of_val;
use std::ptr::null_mut;

/// A dense tensor with no data.
pub(crate) fn describe(dtype: DType, shape: &[usize]) -> Result<sys::sm86t_tensor> {
    let mut raw =
        sys::sm86t_tensor { dtype: dtype as u32, rank: shape.len() as u32, ..Default::default() };
    let bytes = shape.iter().try_fold(dtype.bytes() as i64, |bytes, size| {
        bytes.checked_mul(i64::try_from(*size).ok()?.max(1))
    });
    if shape.len() > raw.shape.len() || bytes.is_none() {
        return Err(Error::invalid(format!("the shape {shape:?} is too large")));
    }
    for (to, from) in raw.shape.iter_mut().zip(shape) {
        *to = *from as i64;
    }
    Ok(raw)
}

/// The same, for these values.
pub(crate) fn describe_values<T: Element>(
    shape: &[usize],
    values: &[T],
) -> Result<sys::sm86t_tensor> {
    let raw = describe(T::DTYPE, shape)?;
    if elements(&raw) != values.len() {
        let count = values.len();
        return Err(Error::invalid(format!("{count} values do not fill the shape {shape:?}")));
    }
    Ok(raw)
}

pub(crate) fn shape_of(raw: &sys::sm86t_tensor) -> Vec<usize> {
    raw.shape[..raw.rank as usize].iter().map(|size| *size as usize).collect()
}

pub(crate) fn elements(raw: &sys::sm86t_tensor) -> usize {
    shape_of(raw).iter().product()
}

/// A dense tensor that owns its memory on a device.
#[derive(Debug)]
pub struct Tensor {
    device: Device,
    dtype: DType,
    raw: sys::sm86t_tensor,
}

// SAFETY: the memory is its own, and is written only through `&mut`.
unsafe impl Send for Tensor {}
// SAFETY: as above.
unsafe impl Sync for Tensor {}

impl Tensor {
    fn upload<T: Element>(device: &Device, raw: sys::sm86t_tensor, values: &[T]) -> Result<Self> {
        let dtype = DType::from_raw(raw.dtype)?;
        let bytes = size_of_val(values) as u64;
        let mut tensor = Tensor { device: device.clone(), dtype, raw };
        // SAFETY: the allocation has the size of the values, which may be reused at once.
        unsafe {
            check(sys::sm86t_device_allocate(device.as_raw(), &mut tensor.raw.data, bytes))?;
            let (to, from) = (tensor.raw.data, values.as_ptr().cast());
            check(sys::sm86t_device_upload(device.as_raw(), to, from, bytes, null_mut()))?;
        }
        Ok(tensor)
    }

    /// A copy of the values, which are in row-major order.
    pub fn new<T: Element>(device: &Device, shape: &[usize], values: &[T]) -> Result<Self> {
        Self::upload(device, describe_values(shape, values)?, values)
    }

    /// A mask for attention.
    pub fn mask(device: &Device, shape: &[usize], values: &[bool]) -> Result<Self> {
        let bytes: Vec<u8> = values.iter().map(|value| (*value).into()).collect();
        let raw = describe_values(shape, &bytes)?;
        Self::upload(device, sys::sm86t_tensor { dtype: sys::SM86T_BOOL, ..raw }, &bytes)
    }

    /// Zeros, as room for an op's output.
    pub fn zeros(device: &Device, dtype: DType, shape: &[usize]) -> Result<Self> {
        let raw = describe(dtype, shape)?;
        Self::upload(device, raw, &vec![0u8; elements(&raw) * dtype.bytes()])
    }

    /// Where it is.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The type of its elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of each dimension.
    pub fn shape(&self) -> Vec<usize> {
        shape_of(&self.raw)
    }

    /// For calls through [`sys`].
    pub fn as_raw(&self) -> &sys::sm86t_tensor {
        &self.raw
    }

    fn download<T: Element>(&self, values: &mut [T]) -> Result<()> {
        let (to, bytes) = (values.as_mut_ptr().cast(), size_of_val(values) as u64);
        // SAFETY: callers ask for no more than it holds, and any bits are a `T`.
        check(unsafe {
            sys::sm86t_device_download(self.device.as_raw(), to, self.raw.data, bytes, null_mut())
        })
    }

    /// Waits for the queued work, and copies the values to the host.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        self.dtype.check_held_as::<T>()?;
        let mut values = vec![T::default(); elements(&self.raw)];
        self.device.synchronize()?;
        self.download(&mut values)?;
        Ok(values)
    }
}

impl Drop for Tensor {
    fn drop(&mut self) {
        // Reading a byte waits for the work that uses it, and leaves any bad index to be reported.
        if !self.raw.data.is_null() && self.download(&mut [0u8]).is_ok() {
            // SAFETY: the memory is this device's, and nothing uses it now.
            unsafe { sys::sm86t_device_release(self.device.as_raw(), self.raw.data) }
        }
    }
}
