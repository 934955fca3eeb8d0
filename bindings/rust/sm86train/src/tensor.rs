use crate::error::check;
use crate::{sys, DType, Device, Element, Error, Result};
use std::mem::size_of_val;
use std::ptr::null_mut;

/// Bytes to upload at a time. Rust would abort for want of a larger block on the host.
const MOST_ZEROS: usize = 1 << 20;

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
    /// Fills it with the values, over and over. They are empty only if it is.
    fn upload<T: Element>(device: &Device, raw: sys::sm86t_tensor, values: &[T]) -> Result<Self> {
        let dtype = DType::from_raw(raw.dtype)?;
        let total = elements(&raw) * dtype.bytes();
        let mut tensor = Tensor { device: device.clone(), dtype, raw };
        let device = device.as_raw();
        // SAFETY: the device is open.
        check(unsafe { sys::sm86t_device_allocate(device, &mut tensor.raw.data, total as u64) })?;
        for at in (0..total).step_by(size_of_val(values).max(1)) {
            let to = tensor.raw.data.cast::<u8>().wrapping_add(at).cast();
            let (from, bytes) = (values.as_ptr().cast(), size_of_val(values).min(total - at));
            // SAFETY: it reaches past neither the allocation nor the values.
            check(unsafe { sys::sm86t_device_upload(device, to, from, bytes as u64, null_mut()) })?;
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
        Self::upload(device, raw, &vec![0u8; (elements(&raw) * dtype.bytes()).min(MOST_ZEROS)])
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
