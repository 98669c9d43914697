pub(super) use crate::finder::Skip;
