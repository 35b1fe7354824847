//! Lets one check serve both a plan, which needs its first objection, and a diagnosis, which needs all.

/// Takes each objection of a check. Pass `&mut Err` to end the check at the first.
pub(crate) trait Objections<T>: FnMut(T) -> Result<(), T> {}

impl<T, F: FnMut(T) -> Result<(), T>> Objections<T> for F {}

/// Adds the objections to a list, each once, and lets the check go on.
fn noting<T: PartialEq>(list: &mut Vec<T>) -> impl Objections<T> {
    move |objection| {
        if !list.contains(&objection) {
            list.push(objection);
        }
        Ok(())
    }
}

/// Every objection of a check, with the one that it could not go on from.
pub(crate) fn all<T: PartialEq, R>(
    check: impl FnOnce(&mut dyn Objections<T>) -> Result<R, T>,
) -> (Vec<T>, Option<R>) {
    let mut list = Vec::new();
    let result = check(&mut noting(&mut list));
    let result = result.map_err(|last| list.push(last)).ok();
    (list, result)
}
